package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/mandat/mandat/internal/text/textfile"
)

const (
	defaultTimeout = 10 * time.Second
	maxPEMBytes    = 4 << 20
	// minPathSecret is the length from which a part of the endpoint's path may be a token.
	minPathSecret = 16
)

// settings are OpenTelemetry's variables. A bad value is an error: a default could send the record elsewhere.
type settings struct {
	grpc, gzip bool
	endpoint   *url.URL
	headers    map[string]string
	timeout    time.Duration
	tls        *tls.Config
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// variable returns a setting's variable for logs if that is set, and else the general one.
func variable(setting string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_LOGS_" + setting; getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, getenv(name)
}

// Wanted reports whether the variables name an endpoint, and leave logs switched on.
func Wanted() bool {
	_, endpoint := variable("ENDPOINT")
	exporters := strings.Fields(strings.ReplaceAll(strings.ToLower(getenv("OTEL_LOGS_EXPORTER")), ",", " "))
	return endpoint != "" && !strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") && (len(exporters) == 0 || slices.Contains(exporters, "otlp"))
}

func readSettings() (s settings, err error) {
	name, protocol := variable("PROTOCOL")
	if s.grpc = strings.EqualFold(protocol, "grpc"); !s.grpc && protocol != "" && !strings.EqualFold(protocol, "http/protobuf") {
		return s, fmt.Errorf("%s must be http/protobuf or grpc", name)
	}
	name, compression := variable("COMPRESSION")
	if s.gzip = strings.EqualFold(compression, "gzip"); !s.gzip && compression != "" && !strings.EqualFold(compression, "none") {
		return s, fmt.Errorf("%s must be gzip or none", name)
	}
	name, timeout := variable("TIMEOUT")
	millis, err := strconv.ParseUint(cmp.Or(timeout, "0"), 10, 31)
	if err != nil {
		return s, fmt.Errorf("%s must be a number of milliseconds", name)
	}
	s.timeout = cmp.Or(time.Duration(millis)*time.Millisecond, defaultTimeout)
	if s.endpoint, err = readEndpoint(s.grpc); err != nil {
		return s, err
	}
	if s.headers, err = readHeaders(); err != nil {
		return s, err
	}
	s.tls, err = readTLS()
	return s, err
}

func readEndpoint(grpc bool) (*url.URL, error) {
	name, text := variable("ENDPOINT")
	if grpc && !strings.Contains(text, "://") {
		if _, insecure := variable("INSECURE"); strings.EqualFold(insecure, "true") {
			text = "http://" + text
		} else {
			text = "https://" + text
		}
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return nil, fmt.Errorf("%s must be an http or https URL", name)
	case u.User != nil || u.RawQuery != "":
		return nil, fmt.Errorf("%s can hold no password and no query: put secrets in OTEL_EXPORTER_OTLP_HEADERS", name)
	case !strings.Contains(name, "_LOGS_"):
		u.Path = strings.TrimSuffix(u.Path, "/") + "/v1/logs"
	}
	u.Path = cmp.Or(u.Path, "/")
	return u, nil
}

func readHeaders() (map[string]string, error) {
	name, list := variable("HEADERS")
	headers := map[string]string{}
	for i, pair := range strings.Split(list, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, value, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(value)
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if !found || err != nil || !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("header %d of %s is not NAME=VALUE, with each comma and percent sign in the value percent-encoded", i+1, name)
		}
		headers[key] = value
	}
	return headers, nil
}

func readTLS() (*tls.Config, error) {
	roots, rootsErr := readPEM("CERTIFICATE")
	certificate, certificateErr := readPEM("CLIENT_CERTIFICATE")
	key, keyErr := readPEM("CLIENT_KEY")
	if err := cmp.Or(rootsErr, certificateErr, keyErr); err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if roots != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(roots) {
			name, _ := variable("CERTIFICATE")
			return nil, errors.New(name + ": the file holds no PEM certificate")
		}
	}
	if certificate != nil || key != nil {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM returns nil if the setting names no file.
func readPEM(setting string) ([]byte, error) {
	name, path := variable(setting)
	if path == "" {
		return nil, nil
	}
	if strings.Contains(path, "-----BEGIN") { // an error about that path would quote the key
		return nil, fmt.Errorf("%s must be a file's path, not its text", name)
	}
	text, err := textfile.Read(path, maxPEMBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return append(text, '\n'), nil
}

// redact takes the headers' values, and a token in the endpoint's path, out of a failure's text.
func (s settings) redact(text string) string {
	secrets := strings.Split(s.endpoint.Path+"/"+s.endpoint.EscapedPath(), "/")
	secrets = slices.DeleteFunc(secrets, func(part string) bool { return len(part) < minPathSecret })
	for _, value := range s.headers {
		secrets = append(secrets, strings.Fields(value)...)
	}
	slices.SortFunc(secrets, func(x, y string) int { return len(y) - len(x) })
	for _, secret := range secrets {
		if len(secret) > 3 { // or a tenant "1" would blot out every status and address
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}
