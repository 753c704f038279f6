package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// nginxConfig leaves every limit and buffer at its default. It has one process, so
// that a kill leaves no worker behind.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	%s
}
`

// Nginx starts nginx as a reverse proxy for a host:port, and returns its own URL.
func Nginx(t testing.TB, upstream string) string {
	t.Helper()
	addr := FreeAddr(t)
	return NginxAt(t, addr, fmt.Sprintf("server { listen %s; location / { proxy_pass http://%s; } }", addr, upstream))
}

// NginxAt starts nginx with directives for its http block, which listen at addr, and returns its URL.
func NginxAt(t testing.TB, addr, directives string) string {
	t.Helper()
	program, err := find("nginx", "/usr/sbin")
	Need(t, "nginx", err)
	dir := t.TempDir()
	config := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, directives), 0o600); err != nil {
		t.Fatal(err)
	}
	p := Start(t, exec.Command(program, "-p", dir, "-c", config, "-e", "stderr"))
	Eventually(t, "nginx to listen", func() bool {
		if p.Exited() {
			t.Fatalf("nginx ended: %v", p.Wait())
		}
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return "http://" + addr
}
