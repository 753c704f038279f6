package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/verify"
)

const (
	closeRounds = 3
	// idleStops are timed before each round, and at most busyStops during it.
	idleStops = 5
	busyStops = 100
	// The first stop of a round follows the last close at once, and the others a pause.
	stopPause = 500 * time.Millisecond
)

// closes times an operator's stop, which waits for every verifier, while many
// sub-agents close at once.
func (r *run) closes() {
	a := r.serve(0)
	names, _ := a.runVerifiers(0, verifiers)
	lead := a.lead(reaching(names))
	r.closesAt(a, lead, "one verifier", `,"audience":["`+names[0]+`"]`)
	r.closesAt(a, lead, "every verifier", "")
}

func (r *run) closesAt(a *authority, lead *agent, reach, narrower string) {
	closes := make([][]byte, r.scaled(2000))
	var idle, first, later, lasted []time.Duration
	for range closeRounds {
		parallel(clients, len(closes), func(i int) { closes[i] = lead.delegate(narrower).closeRequest() })
		victims := lead.children(idleStops + busyStops)
		revoke := func() time.Duration {
			defer time.Sleep(stopPause)
			victim := victims[0].client.Key.DID().String()
			victims = victims[1:]
			return timed(func() { a.revokeAt(victim, verifiers) })
		}
		a.catchUp()
		r.await("the stops are stamped", a.records.stamped)
		for range idleStops {
			idle = append(idle, revoke())
		}
		endProfile := r.profile(a.process, "closes")
		began, conns := time.Now(), a.sendAll(closes)
		var answered atomic.Bool
		parallel(2, 2, func(side int) {
			if side == 0 {
				defer answered.Store(true)
				awaitSuccess(conns)
				lasted = append(lasted, time.Since(began))
				return
			}
			for first = append(first, revoke()); len(victims) > 0 && !answered.Load(); {
				later = append(later, revoke())
			}
		})
		endProfile()
	}
	usual, busy := percentile(idle, 50), slices.Concat(first, later)
	work := fmt.Sprintf("stop during %d closes that reach %s", len(closes), reach)
	r.report(figure{
		work: work + ": as they arrive", value: ratio(percentile(first, 50), usual), unit: "×", target: 3,
		detail: fmt.Sprintf("median of %d %s, idle %s", len(first), millis(percentile(first, 50)), millis(usual)),
	})
	r.report(figure{
		work: work + ": at any time", value: ratio(percentile(busy, 50), usual), unit: "×", target: 3,
		detail: fmt.Sprintf("median of %d %s, slowest %s; the closes took %.1f s", len(busy),
			millis(percentile(busy, 50)), millis(slices.Max(busy)), percentile(lasted, 50).Seconds()),
	})
}

// closeRequest is signed in advance: agents do that on their own processors.
func (a *agent) closeRequest() []byte {
	body := url.Values{"token": {a.token}}.Encode()
	r := must(http.NewRequest(http.MethodPost, a.client.Issuer+api.RevocationPath, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("DPoP", must(a.client.Prover.Prove(dpop.Request{Method: r.Method, URL: r.URL.String(), BodyHash: dpop.Hash([]byte(body))}, time.Now())))
	var wire bytes.Buffer
	ok(r.Write(&wire))
	return wire.Bytes()
}

// sendAll gives each request a connection, and then sends them all.
func (a *authority) sendAll(requests [][]byte) []net.Conn {
	conns := make([]net.Conn, len(requests))
	for i := range conns {
		conns[i] = must(net.Dial("tcp", strings.TrimPrefix(a.operator.Issuer, "http://")))
	}
	for i, conn := range conns {
		must(conn.Write(requests[i]))
	}
	return conns
}

func awaitSuccess(conns []net.Conn) {
	for _, conn := range conns {
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		ok(err)
		if ok(errors.Join(resp.Body.Close(), conn.Close())); resp.StatusCode != http.StatusOK {
			ok(fmt.Errorf("a close got %s", resp.Status))
		}
	}
}

// runVerifiers enrols and starts a range of them, and returns their names and credentials.
func (a *authority) runVerifiers(from, until int) (names, paths []string) {
	for i := from; i < until; i++ {
		name := fmt.Sprint("tool", i)
		path := a.addVerifier(name, "https://"+name+".example")
		a.verifier(verify.Config{Credential: path})
		names, paths = append(names, name), append(paths, path)
	}
	return names, paths
}

// reaching returns a grant for some verifiers.
func reaching(names []string) string {
	return `{"scope":["read"],"audience":["` + strings.Join(names, `","`) + `"]}`
}
