package redis

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/mandat/mandat/internal/text/textfile"
)

// maxPEMBytes is several times a system's whole bundle of roots.
const maxPEMBytes = 4 << 20

var (
	tlsOptions      = []string{"ca", "cert", "key"}
	sentinelOptions = []string{"master_name", "addr", "sentinel_username", "sentinel_password"}
)

// A target is a parsed Redis URL.
type target struct{ options *goredis.UniversalOptions }

// parseURL quotes no part of the URL in an error: an unescaped character can
// move a piece of the password into any of them.
func parseURL(text string) (target, error) {
	u, query, err := splitURL(strings.TrimSpace(text))
	if err != nil {
		return target{}, err
	}
	if err := checkOptions(u.Scheme, query); err != nil {
		return target{}, err
	}
	o := &goredis.UniversalOptions{
		Username:         u.User.Username(),
		MasterName:       query.Get("master_name"),
		SentinelUsername: query.Get("sentinel_username"),
		SentinelPassword: query.Get("sentinel_password"),

		// Fail fast: a caller is waiting, or has a retry loop of its own.
		ContextTimeoutEnabled: true,
		DialTimeout:           timeout,
		DialerRetries:         1,
		MaxRetries:            1,

		// Ask the server for nothing that is not used.
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if o.Password, _ = u.User.Password(); o.Username != "" && o.Password == "" {
		return target{}, errors.New("it has a user name but no password; for a password alone, write redis://:PASSWORD@HOST")
	}
	db, err := strconv.ParseUint(cmp.Or(strings.Trim(u.Path, "/"), "0"), 10, 31)
	if err != nil {
		return target{}, errors.New("its path must be a database number, such as /0")
	}
	o.DB = int(db)
	if o.Addrs, err = addresses(append([]string{u.Host}, query["addr"]...), o.MasterName != ""); err != nil {
		return target{}, err
	}
	if u.Scheme == "rediss" {
		if o.TLSConfig, err = loadTLS(query); err != nil {
			return target{}, err
		}
	}
	return target{o}, nil
}

func splitURL(text string) (*url.URL, url.Values, error) {
	scheme, _, _ := strings.Cut(strings.ToLower(text), "://")
	if scheme != "redis" && scheme != "rediss" {
		return nil, nil, errors.New("it must start with redis:// or rediss://")
	}
	malformed := errors.New("it is malformed; percent-encode any of @ / ? # % & ; in a password or an option")
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, nil, malformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, nil, malformed
	}
	return u, query, nil
}

func checkOptions(scheme string, query url.Values) error {
	known := slices.Concat(tlsOptions, sentinelOptions)
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch values := query[name]; {
		case !slices.Contains(known, name):
			return fmt.Errorf("it has an unknown option; the options are %s", strings.Join(known, ", "))
		case slices.Contains(values, ""):
			return fmt.Errorf("its option %s is empty", name)
		case len(values) > 1 && name != "addr":
			return fmt.Errorf("its option %s is repeated", name)
		case slices.Contains(tlsOptions, name) && scheme != "rediss":
			return fmt.Errorf("its option %s needs rediss://", name)
		case slices.Contains(sentinelOptions, name) && !query.Has("master_name"):
			return fmt.Errorf("its option %s is for Sentinel, and needs master_name", name)
		}
	}
	if query.Has("cert") != query.Has("key") {
		return errors.New("its options cert and key go together")
	}
	return nil
}

func addresses(hosts []string, sentinel bool) ([]string, error) {
	defaultPort := "6379"
	if sentinel {
		defaultPort = "26379"
	}
	addrs := make([]string, len(hosts))
	for i, host := range hosts {
		u, err := url.Parse("redis://" + host)
		if err != nil || u.Hostname() == "" || u.Host != host || strings.ContainsAny(u.Hostname(), ",[]") {
			return nil, errors.New("it needs one HOST or HOST:PORT, and one in each addr option")
		}
		port := cmp.Or(u.Port(), defaultPort)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errors.New("its port must be between 1 and 65535")
		}
		addrs[i] = net.JoinHostPort(u.Hostname(), port)
	}
	return addrs, nil
}

// loadTLS sets no server name, so each address, a Sentinel's answer included,
// is checked against its own certificate.
func loadTLS(query url.Values) (*tls.Config, error) {
	files := map[string][]byte{}
	for _, name := range tlsOptions {
		if !query.Has(name) {
			continue
		}
		var err error
		if files[name], err = textfile.Read(query.Get(name), maxPEMBytes); err != nil {
			return nil, fmt.Errorf("its option %s: %w", name, err)
		}
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if query.Has("ca") {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(files["ca"]) {
			return nil, errors.New("its option ca: the file holds no PEM certificate")
		}
	}
	if query.Has("cert") {
		pair, err := tls.X509KeyPair(files["cert"], files["key"])
		if err != nil {
			return nil, fmt.Errorf("its options cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (t target) connect() *goredis.Client {
	if t.options.MasterName != "" {
		return goredis.NewFailoverClient(t.options.Failover())
	}
	return goredis.NewClient(t.options.Simple())
}

// explain says which Redis failed. It removes the passwords, since a server
// repeats the arguments of a command that it does not know.
func (t target) explain(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	text, _, _ = strings.Cut(text, ", with args beginning with")
	for _, password := range []string{t.options.Password, t.options.SentinelPassword} {
		if password != "" {
			text = strings.ReplaceAll(text, password, "…")
		}
	}
	if text != err.Error() {
		err = errors.New(text)
	}
	return fmt.Errorf("redis at %s: %w", t.options.Addrs[0], err)
}
