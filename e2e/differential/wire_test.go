package differential

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A request is written and read by hand, since an HTTP library would tidy it.
type request struct {
	method, path string
	query        string // with its "?"
	headers      []string
	body         string
	chunked      bool
}

func (r request) with(headers ...string) request {
	r.headers = slices.Concat(r.headers, headers)
	return r
}

func (r request) wire() string {
	body := r.body
	switch half := len(body) / 2; {
	case r.chunked && half > 0:
		r = r.with("Transfer-Encoding: chunked")
		body = fmt.Sprintf("%x\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n", half, body[:half], len(body)-half, body[half:])
	case body != "":
		r = r.with("Content-Length: " + strconv.Itoa(len(body)))
	}
	lines := slices.Concat([]string{r.method + " " + r.path + r.query + " HTTP/1.1", "Host: localhost"}, r.headers, []string{"", body})
	return strings.Join(lines, "\r\n")
}

// An arrival is a request as it came off the socket.
type arrival struct {
	raw, line, body string
	headers         map[string][]string // by their names in lower case
}

func readArrival(conn io.Reader) (arrival, error) {
	var raw strings.Builder
	in := bufio.NewReader(io.TeeReader(conn, &raw))
	a := arrival{headers: map[string][]string{}}
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return a, err
		}
		if line = strings.TrimSuffix(line, "\r\n"); line == "" {
			break
		}
		if a.line == "" {
			a.line = line
			continue
		}
		name, value, _ := strings.Cut(line, ":")
		name = strings.ToLower(name)
		a.headers[name] = append(a.headers[name], strings.Trim(value, " \t"))
	}
	length, _ := strconv.ParseInt(strings.Join(a.headers["content-length"], ""), 10, 64)
	content := io.LimitReader(in, length)
	chunked := a.headers["transfer-encoding"] != nil
	if chunked {
		content = httputil.NewChunkedReader(in)
	}
	body, err := io.ReadAll(content)
	if chunked && err == nil {
		_, err = in.ReadString('\n')
	}
	a.raw, a.body = raw.String(), string(body)
	return a, err
}

// A tap is an API that only keeps what arrives.
type tap struct {
	addr     string
	arrivals chan arrival
}

func newTap(t *testing.T) *tap {
	listener := sure(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	p := &tap{listener.Addr().String(), make(chan arrival, 8)}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go p.serve(conn)
		}
	}()
	return p
}

func (p *tap) serve(conn net.Conn) {
	defer conn.Close()
	for a, err := readArrival(conn); err == nil; a, err = readArrival(conn) {
		p.arrivals <- a
		_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
	}
}

// take returns the request that has arrived, if one has.
func (p *tap) take() (arrival, bool) {
	select {
	case a := <-p.arrivals:
		return a, true
	default:
		return arrival{}, false
	}
}

// exchange sends bytes on a new connection. The status is 0 if the server hung up.
func exchange(t *testing.T, addr, wire string) (status int, body string) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.(*net.TCPConn).SetLinger(0) // or a long run uses up the ports
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	_, _ = io.WriteString(conn, wire) // a server may answer before it has read all
	method, _, _ := strings.Cut(wire, " ")
	resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	if err != nil {
		return 0, err.Error()
	}
	content, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(content)
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
