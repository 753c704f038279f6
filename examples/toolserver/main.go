// Toolserver is a net/http server that checks every call. See ../README.md.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/verify"
)

func main() {
	credential := flag.String("as", "bank.json", "the file from \"mandat verifier add\"")
	listen := flag.String("listen", "127.0.0.1:8471", "the address to listen on")
	flag.Parse()
	if err := run(*credential, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(credential, listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	v, err := verify.New(ctx, verify.Config{Credential: credential})
	if err != nil {
		return err
	}
	defer v.Close() // or the next stop waits for this process's lease to end

	mux := http.NewServeMux()
	mux.Handle("GET /balance", v.RequireTier(grant.Read, "bank:read")(http.HandlerFunc(balance)))
	mux.Handle("POST /transfer", v.Guard(describeTransfer)(http.HandlerFunc(transfer)))

	server := &http.Server{Addr: listen, Handler: mux, ReadTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	log.Printf("listening on %s", listen)
	if err := server.ListenAndServe(); ctx.Err() == nil {
		return err
	}
	return nil
}

// balance needs only a scope. It sees the agent, whom that acts for, and the chain.
func balance(w http.ResponseWriter, r *http.Request) {
	caller, _ := verify.FromContext(r.Context())
	reply(w, map[string]any{"balance": 1200, "agent": caller.Agent, "subject": caller.Subject, "hops": len(caller.Chain()) - 1})
}

// describeTransfer states the tool, its tier and its arguments for the check.
func describeTransfer(r *http.Request) (verify.Call, error) {
	args, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, 1<<20))
	return verify.Call{Tool: "transfer", Tier: grant.Critical, Args: args}, err
}

// transfer acts on caller.Args, which is what was checked.
func transfer(w http.ResponseWriter, r *http.Request) {
	caller, _ := verify.FromContext(r.Context())
	reply(w, map[string]any{"transferred": json.RawMessage(caller.Args), "decision": caller.Decision})
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(body); err != nil {
		log.Print(err)
	}
}
