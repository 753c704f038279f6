package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/wire/client"
)

const (
	apiGrant = `{"depth":8,"tools":{"api/POST":{"args":{"path":{"path_under":["/v1/orders"]},
		"body":{"fields":{"item":{"max_length":40},"count":{"min":1,"max":5}}}}}}}`
	apiPath = "/v1/orders/42"
	apiBody = `{"item":"paper, A4, 500 sheets","count":2}`

	gatewayClients = 16
	gatewayTurns   = 20
	gatewayBatch   = 1000

	shipped = time.Second // by when the last records have left the spool
)

// gateway compares the CPU time of "mandat gateway --http", shipping included,
// with that of a bare proxy. They take turns at the same requests.
func (r *run) gateway() {
	a := r.serve(0)
	upstream := r.upstream()
	gateway, gatewayURL := a.startGateway(upstream)
	address := freeAddress()
	proxy, proxyURL := r.start("proxy", address, nil, address, upstream), "http://"+address
	agents := a.lead(apiGrant).below(7).children(r.scaled(1000))
	turn := func(base string, count int) {
		parallel(gatewayClients, count, func(i int) { agents[i%len(agents)].call(base, http.StatusOK) })
	}
	turn(gatewayURL, len(agents))
	turn(proxyURL, len(agents))
	time.Sleep(shipped)

	defer r.profile(gateway, "gateway")()
	defer r.profile(proxy, "proxy")()
	var v yardstick
	checked, bare := gateway.cpu(), proxy.cpu()
	v.during(func() {
		for range gatewayTurns {
			turn(gatewayURL, gatewayBatch)
			turn(proxyURL, gatewayBatch)
		}
	})
	time.Sleep(shipped)
	const calls = gatewayTurns * gatewayBatch
	checked, bare = (gateway.cpu()-checked)/calls, (proxy.cpu()-bare)/calls
	r.report(figure{
		work: "gateway: CPU above a bare proxy", value: v.in(checked - bare), unit: "V", target: 2,
		detail: fmt.Sprintf("%s against %s, V = %s", micros(checked), micros(bare), micros(v.each())),
	})
}

func (r *run) upstream() string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"order":42,"state":"accepted"}`)
	}))
	r.cleanup(server.Close)
	return server.URL
}

func (a *authority) startGateway(upstream string) (p *process, base string) {
	address := freeAddress()
	base = "http://" + address
	return a.run.start("mandat", address, nil, "gateway", "--as", a.addVerifier("api", base), "--listen", address, "--http", upstream), base
}

// call sends the API one request, which must get a status.
func (a *agent) call(base string, status int) {
	resp, err := client.Transport.RoundTrip(a.request(base+apiPath, apiBody))
	ok(err)
	defer resp.Body.Close()
	if body := must(io.ReadAll(resp.Body)); resp.StatusCode != status {
		ok(fmt.Errorf("%s answered %s: %s", base, resp.Status, body))
	}
}

// bareProxy is Go's reverse proxy at its best: it reuses connections and buffers.
func bareProxy(address, upstream string) int {
	target := must(url.Parse(upstream))
	proxy := &httputil.ReverseProxy{
		Rewrite:    func(p *httputil.ProxyRequest) { p.SetURL(target) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 128, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
	}
	duplex := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Or a stream that begins at once closes the body under the transport, now and then.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	})
	fmt.Fprintln(os.Stderr, http.ListenAndServe(address, duplex)) //nolint:gosec // bare means no time-outs
	return 1
}

type (
	buffer  = [32 << 10]byte
	buffers struct{ pool sync.Pool }
)

func (b *buffers) Get() []byte     { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
