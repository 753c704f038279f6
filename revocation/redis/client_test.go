package redis

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mandat/mandat/internal/test/testenv"
)

const password = "hunter2"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, url string) *Client {
	t.Helper()
	c, err := Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// admin runs a command on a server, as its operator would.
func admin(t *testing.T, server *testenv.Server, command ...any) string {
	t.Helper()
	conn := goredis.NewClient(&goredis.Options{Addr: server.Addr})
	defer conn.Close()
	reply, err := conn.Do(t.Context(), command...).Result()
	if err != nil {
		t.Fatalf("%v: %v", command, err)
	}
	return fmt.Sprint(reply)
}

func wantRefusal(t *testing.T, url, cause string) {
	t.Helper()
	c, err := Open(t.Context(), url)
	if err == nil {
		c.Close()
	}
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), password) {
		t.Errorf("%s: got %v, want %q and no password", url, err, cause)
	}
}

func TestBadURLs(t *testing.T) {
	for url, cause := range map[string]string{
		"":                                         "redis://",
		"127.0.0.1:1":                              "redis://",
		"redis://":                                 "HOST",
		"redis://127.0.0.1:99999":                  "port",
		"redis://127.0.0.1:1/hunter2":              "database number",
		"redis://hunter2@127.0.0.1:1":              "no password",
		"redis://:hunter2/x@127.0.0.1:1":           "percent-encode",
		"redis://:hunter2%@127.0.0.1:1":            "percent-encode",
		"redis://hunter2:1?x@127.0.0.1:1":          "percent-encode",
		"redis://hunter2:1#x@127.0.0.1:1":          "percent-encode",
		"redis://127.0.0.1:1?hunter2":              "unknown option",
		"redis://127.0.0.1:1?ca=a":                 "needs rediss://",
		"redis://127.0.0.1:1?addr=a":               "needs master_name",
		"redis://127.0.0.1:1?master_name=":         "empty",
		"redis://127.0.0.1:1?master_name=a&addr=/": "HOST",
		"rediss://127.0.0.1:1?ca=a&ca=b":           "repeated",
		"rediss://127.0.0.1:1?cert=a":              "go together",
		"rediss://127.0.0.1:1?ca=absent.pem":       "absent.pem",
		"rediss://127.0.0.1:1?ca=client.go":        "no PEM certificate",
	} {
		if _, err := parseURL(url); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), password) {
			t.Errorf("%s: got %v, want %q and no password", url, err, cause)
		}
	}
}

func TestGoodURLs(t *testing.T) {
	o := must(parseURL(" redis://u:p%40@a/3?master_name=m&addr=b:1&addr=[::1]\r\n")).options
	if !slices.Equal(o.Addrs, []string{"a:26379", "b:1", "[::1]:26379"}) || o.Username != "u" || o.Password != "p@" || o.DB != 3 {
		t.Errorf("got %+v", o)
	}
	if o := must(parseURL("REDISS://a/")).options; o.Addrs[0] != "a:6379" || o.TLSConfig == nil {
		t.Errorf("got %+v", o)
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("redis://u:p@a:1/3?master_name=m&addr=[::1]:2")
	f.Add("redis://:p/@a")
	f.Add("redis://]0")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "rediss") {
			return // its options name files
		}
		parsed, err := parseURL(text)
		if err != nil {
			return
		}
		for _, addr := range parsed.options.Addrs {
			if host, _, err := net.SplitHostPort(addr); err != nil || host == "" {
				t.Fatalf("%q gave the address %q: %v", text, addr, err)
			}
		}
	})
}

func wantNoReplays(t *testing.T, url, cause string) {
	t.Helper()
	if err := open(t, url).CheckReplays(t.Context()); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %q", err, cause)
	}
}

func TestEvictingPolicies(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	admin(t, server, "config", "set", "maxmemory-policy", "allkeys-lru")
	wantRefusal(t, server.URL, "allkeys-lru")

	for _, policy := range []string{"volatile-lru", "volatile-ttl"} {
		admin(t, server, "config", "set", "maxmemory-policy", policy)
		wantNoReplays(t, server.URL, policy)
	}
	c := open(t, server.URL)
	publish(t, c, at(1, 1), "kept")
	p := spend(t, c)
	admin(t, server, "config", "set", "maxmemory", "1")
	admin(t, server, "config", "set", "maxmemory", "0")
	wantLost(t, server, p)
	if got := must(c.Last(t.Context(), issuer)); got != at(1, 1) {
		t.Errorf("after an eviction the stream ends at %v", got)
	}
}

func TestCheckReplays(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--user", "hosted", "on", ">"+password, "~*", "+@all", "-info", "+info|memory")
	c := open(t, server.URL)
	wantAccepted := func(state string) {
		t.Helper()
		if err := c.CheckReplays(t.Context()); err != nil {
			t.Errorf("%s: %v", state, err)
		}
	}
	wantAccepted("healthy")
	wantNoReplays(t, "redis://hosted:"+password+"@"+server.Addr, "script")

	replica := testenv.Redis(t)
	replicate(t, replica, server.Addr)
	spend(t, c) // the replica now has nothing to note, and only the id's write fails
	wantNoReplays(t, replica.URL, "READONLY")

	_, bus, _ := net.SplitHostPort(testenv.FreeAddr(t))
	node := testenv.Redis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
	admin(t, node, "cluster", "addslotsrange", 0, 16383)
	wantNoReplays(t, node.URL, "CROSSSLOT")

	admin(t, server, "config", "set", "maxmemory", "1")
	wantAccepted("full")
	server.Kill()
	wantAccepted("down")
}

func TestOpensWhileRedisIsDownAndHeals(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	server.Kill()
	c := open(t, server.URL)
	if fresh, err := c.Use(t.Context(), newID(), time.Now()); fresh || err == nil || !strings.Contains(err.Error(), server.Addr) {
		t.Errorf("Use: %v, %v", fresh, err)
	}
	server.Start()
	spend(t, c)
}

func TestLogin(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", password+"/@",
		"--user", "mandat", "on", ">"+password, "~mandat:*", "+@all",
		"--user", "narrow", "on", ">"+password, "~other:*", "+@all")
	spend(t, open(t, "redis://:"+password+"%2F%40@"+server.Addr+"/1"))
	spend(t, open(t, "redis://mandat:"+password+"@"+server.Addr+"/1"))
	wantRefusal(t, server.URL, "NOAUTH")
	wantRefusal(t, "redis://:"+password+"@"+server.Addr, "WRONGPASS")
	wantRefusal(t, "redis://narrow:"+password+"@"+server.Addr, "NOPERM")
	wantRefusal(t, "redis://mandat:"+password+"@"+server.Addr+"/99", "DB index")

	echoing := testenv.Redis(t, "--rename-command", "hello", "", "--rename-command", "auth", "")
	wantRefusal(t, "redis://:"+password+"@"+echoing.Addr, "unknown command")
}

func selfSigned(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	return write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	addr := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	server := testenv.Redis(t, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
	spend(t, open(t, "rediss://"+addr+"?"+url.Values{"ca": {cert}, "cert": {cert}, "key": {key}}.Encode()))
	wantRefusal(t, "rediss://"+addr, "certificate")

	admin(t, server, "config", "set", "tls-auth-clients", "no")
	spend(t, open(t, "rediss://"+addr+"?ca="+url.QueryEscape(cert)))
	wantRefusal(t, "rediss://localhost:"+port+"?ca="+url.QueryEscape(cert), "certificate")
}
