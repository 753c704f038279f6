package main

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"
)

// statements counts what Postgres is sent for a delegation and its close, beside
// few and many verifiers that the delegation cannot reach.
func (r *run) statements() {
	if r.postgres == "" {
		return
	}
	const agents = 200
	direct, sent := r.postgres, new(atomic.Int64)
	defer func() { r.postgres = direct }()
	r.postgres = r.countStatements(direct, sent)
	a := r.serve(0)
	names, _ := a.runVerifiers(0, 1)
	lead := a.lead(reaching(names))
	var each []float64
	for _, more := range [][2]int{{1, 5}, {5, verifiers}} {
		a.runVerifiers(more[0], more[1])
		a.catchUp()
		before := sent.Load()
		for range agents {
			ok(lead.client.Revoke(r.ctx, lead.delegate("").token))
		}
		r.await("the stops are stamped", a.records.stamped)
		a.catchUp()
		each = append(each, float64(sent.Load()-before)/agents)
	}
	r.report(figure{
		work: "statements for a delegation and its close: 50 verifiers against 5", value: each[1] / each[0], unit: "×", target: 1.2,
		detail: fmt.Sprintf("%.1f and %.1f, with upkeep and the renewal of leases meanwhile", each[1], each[0]),
	})
}

// countStatements returns the URL of a proxy for a Postgres.
func (r *run) countStatements(postgres string, sent *atomic.Int64) string {
	listener, u := must(net.Listen("tcp", "127.0.0.1:0")), must(url.Parse(postgres))
	r.cleanup(func() { _ = listener.Close() })
	go func(server string) {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(conn, server, sent)
		}
	}(u.Host)
	u.Host, u.RawQuery = listener.Addr().String(), "sslmode=disable"
	return u.String()
}

func relay(conn net.Conn, server string, sent *atomic.Int64) {
	defer conn.Close()
	postgres, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer postgres.Close()
	go func() { _, _ = io.Copy(conn, postgres) }()
	messages := pgproto3.NewBackend(io.TeeReader(conn, postgres), io.Discard)
	for message, err := messages.ReceiveStartupMessage(); err == nil; message, err = messages.Receive() {
		switch message.(type) {
		case *pgproto3.Execute, *pgproto3.Query:
			sent.Add(1)
		}
	}
}
