// Lead delegates to a sub-agent that may only read, lets it call the example
// tool server, and ends it. See ../README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/sdk"
)

func main() {
	credential := flag.String("as", "lead.json", "the file from \"mandat agent add\"")
	url := flag.String("url", "http://127.0.0.1:8471", "the tool server")
	flag.Parse()
	if err := run(context.Background(), *credential, *url); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, credential, url string) (err error) {
	lead, err := sdk.Load(credential)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lead.Close()) }() // ends the reader too

	reader, err := lead.Delegate(ctx, sdk.Request{Name: "reader", Tier: grant.Read, TTL: 10 * time.Minute})
	if err != nil {
		return err
	}

	// The clients add the token and a proof, and renew the token.
	const transfer = `{"to": "acct-1", "amount": 100}`
	return errors.Join(
		show(reader.Client().Get(url+"/balance")),
		show(reader.Client().Post(url+"/transfer", "application/json", strings.NewReader(transfer))), // refused
		show(lead.Client().Post(url+"/transfer", "application/json", strings.NewReader(transfer))),
	)
}

func show(resp *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	fmt.Printf("%s %s: %s\n", resp.Request.Method, resp.Request.URL.Path, resp.Status)
	_, err = io.Copy(os.Stdout, resp.Body)
	fmt.Println()
	return err
}
