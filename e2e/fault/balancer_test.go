//go:build linux

package fault

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/jws"
)

const (
	probeEvery   = 200 * time.Millisecond
	probeTimeout = time.Second
)

// balancer deals requests to the replicas in turn. It leaves out one that fails
// a connection or /readyz. It never repeats a request, so that every retry is
// the product's own.
type balancer struct {
	URL      string
	backends []*backend
	turn     atomic.Uint64
	// lose maps a DID to the way in which its requests are lost.
	lose sync.Map
}

type loss int

const (
	loseRequests loss = iota
	loseReplies
	// loseConnections resets them, and so also takes the answer to a sync that is under way.
	loseConnections
)

type backend struct {
	proxy httputil.ReverseProxy
	down  atomic.Bool
	// answered numbers its last good probe among those of all replicas.
	answered atomic.Uint64
}

func startBalancer(t *testing.T, addrs ...string) *balancer {
	b, transport := &balancer{}, &http.Transport{MaxIdleConnsPerHost: 1024}
	var probing sync.WaitGroup
	var answers atomic.Uint64
	for _, addr := range addrs {
		to := &backend{}
		to.proxy = httputil.ReverseProxy{
			Transport: transport,
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", addr },
			ModifyResponse: func(resp *http.Response) error {
				if how, _ := b.lose.Load(signer(resp.Request)); how == loseConnections {
					resp.Body.Close()
					panic(http.ErrAbortHandler)
				}
				return nil
			},
			ErrorHandler: func(w http.ResponseWriter, r *http.Request, _ error) {
				if r.Context().Err() == nil {
					to.down.Store(true)
				}
				w.WriteHeader(http.StatusBadGateway)
			},
		}
		b.backends = append(b.backends, to)
		probing.Go(func() {
			for client.Sleep(t.Context(), probeEvery) {
				ready := isReady(t.Context(), addr)
				if to.down.Store(!ready); ready {
					to.answered.Store(answers.Add(1))
				}
			}
		})
	}
	server := httptest.NewServer(b)
	t.Cleanup(func() {
		probing.Wait()
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	b.URL = server.URL
	return b
}

func isReady(ctx context.Context, addr string) bool {
	return status(ctx, "http://"+addr+"/readyz") == http.StatusOK
}

// status is zero if there was no answer.
func status(ctx context.Context, url string) int {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	resp, err := client.Transport.RoundTrip(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func (b *balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	how, lost := b.lose.Load(signer(r))
	if !lost {
		b.pick().proxy.ServeHTTP(w, r)
		return
	}
	switch how {
	case loseConnections:
		panic(http.ErrAbortHandler)
	case loseReplies:
		b.pick().proxy.ServeHTTP(httptest.NewRecorder(), r)
	case loseRequests:
		_, _ = httputil.DumpRequest(r, true) // net/http sees a hang-up only after the body
	}
	<-r.Context().Done()
}

func (b *balancer) pick() *backend {
	first := b.turn.Add(1)
	for i := range uint64(len(b.backends)) {
		if to := b.backends[(first+i)%uint64(len(b.backends))]; !to.down.Load() {
			return to
		}
	}
	// On a busy machine a sound replica misses a probe, which must not bring back a dead one.
	return slices.MaxFunc(b.backends, func(x, y *backend) int { return cmp.Compare(x.answered.Load(), y.answered.Load()) })
}

// signer tells the verifiers apart, which all connect from loopback.
func signer(r *http.Request) did.DID {
	proof, err := jws.Parse(r.Header.Get("Dpop"), 16<<10)
	if err != nil {
		return did.DID{}
	}
	id, _ := did.FromPublicKey(proof.Header.Key)
	return id
}
