package verify_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/verify"
)

func Example() {
	v, err := verify.New(context.Background(), verify.Config{Credential: "pay.json"})
	if err != nil {
		log.Fatal(err)
	}
	defer v.Close()

	// A route that needs a scope.
	http.Handle("GET /balance", v.RequireTier(grant.Read, "pay:read")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := verify.FromContext(r.Context())
		fmt.Fprintln(w, "the balance of", caller.Subject)
	})))

	// A tool whose arguments the grant limits.
	http.HandleFunc("POST /transfer", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil {
			http.Error(w, "cannot read the body", http.StatusBadRequest)
			return
		}
		caller, err := v.Check(r, verify.Call{Tool: "transfer", Tier: grant.Critical, Args: body})
		if err != nil {
			verify.WriteError(w, err)
			return
		}
		transfer(caller.Context(), caller.Args)
	})
	log.Print(http.ListenAndServe("127.0.0.1:8080", nil))
}

// A tool that pays for its caller, within the caller's own limits.
func ExampleCaller_Onward() {
	_ = func(ctx context.Context, caller *verify.Caller) (*http.Response, error) {
		hop, err := caller.Onward(ctx)
		if err != nil {
			return nil, err // verify.ErrNoOnward, if the grant gives this tool none
		}
		pay, ok := hop.URL("pay")
		if !ok {
			return nil, errors.New("this caller's tools may not pay")
		}
		return hop.Client().Post(pay+"/transfer", "application/json", strings.NewReader(`{"amount": 20}`))
	}
}

func transfer(context.Context, []byte) {}
