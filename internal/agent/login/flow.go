// Package login gets a key a delegation from a person's sign-in, as a native app does (RFC 8252).
//
// A [Flow] is one sign-in, and [Save] stores what it gives. A [Keeper] signs in again whenever a
// proxy needs it. The authority alone talks to the company's provider.
package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/holder"
)

// Timeout is how long a person usually has to sign in.
const Timeout = 10 * time.Minute

const callbackPath = "/callback"

// The ways in which a person leaves a sign-in unfinished.
var (
	ErrDenied    = errors.New("the sign-in was denied")
	ErrTimeout   = errors.New("the sign-in was not finished in time")
	ErrCancelled = errors.New("the sign-in was cancelled")
)

// A Flow is one sign-in, for a key of its own.
type Flow struct {
	// Link is where the person goes. It is at the authority, whatever any metadata says.
	Link string

	client                    *client.Client
	trade                     trade
	redirect, state, verifier string

	answers chan url.Values // holds the first
	done    chan struct{}
	outcome error // set before done is closed
	close   func()
}

// A trade redeems a code, and hands what it got to keep.
type trade func(ctx context.Context, f *Flow, code string, keep func(credential.Credential) error) error

// Begin listens on loopback for the browser's return. The caller must call Finish.
func Begin(ctx context.Context, authority *client.Client, asked credential.SignIn) (*Flow, error) {
	var details string
	if asked.Request != "" {
		details = "[" + asked.Request + "]"
	}
	return begin(ctx, authority, details, forDelegation(asked))
}

// BeginAsOperator is [Begin] for a key that acts with the person's roles, and holds no delegation.
func BeginAsOperator(ctx context.Context, authority *client.Client) (*Flow, error) {
	return begin(ctx, authority, api.OperatorDetails, redeemAsOperator)
}

func begin(ctx context.Context, authority *client.Client, details string, trade trade) (*Flow, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for the browser: %w", err)
	}
	f := &Flow{
		client: authority.As(did.NewKey()), trade: trade,
		redirect: "http://" + listener.Addr().String() + callbackPath, state: rand.Text(), verifier: oauth2.GenerateVerifier(),
		answers: make(chan url.Values, 1), done: make(chan struct{}),
	}
	own := f.client.Key.DID()
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(f.verifier), oauth2.SetAuthURLParam("dpop_jkt", own.Thumbprint())}
	if details != "" {
		options = append(options, oauth2.SetAuthURLParam("authorization_details", details))
	}
	config := oauth2.Config{ClientID: own.String(), RedirectURL: f.redirect, Endpoint: oauth2.Endpoint{AuthURL: authority.Issuer + api.AuthorizePath}}
	f.Link = config.AuthCodeURL(f.state, options...)
	if _, query, _ := strings.Cut(f.Link, "?"); len(query) > api.MaxAuthorizeQuery {
		_ = listener.Close() // nobody knows of it
		return nil, fmt.Errorf("what is asked for is too long for a link, at %d bytes of %d: ask for less here, and narrow it further with \"mandat delegate\"", len(query), api.MaxAuthorizeQuery)
	}

	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() {
		server := &http.Server{Handler: http.HandlerFunc(f.serveCallback)} //nolint:gosec // Serve sets the limits on headers
		served <- api.Serve(serving, server, listener, time.Second, slog.New(slog.DiscardHandler))
	}()
	f.close = func() { stop(); <-served }
	return f, nil
}

// Paste takes the address that the browser ended at. After an error the sign-in goes on.
func (f *Flow) Paste(address string) error {
	_, query, _ := strings.Cut(strings.Trim(address, " \t\r\n\"'<>"), "?")
	query, _, _ = strings.Cut(query, "#")
	answer, _ := url.ParseQuery(query) // what is left of it is judged
	return f.take(answer)
}

// take refuses what does not answer this sign-in, as any web page or local program can send it.
func (f *Flow) take(answer url.Values) error {
	if !answer.Has("code") && !answer.Has("error") {
		return fmt.Errorf("this is not the address that the sign-in ends at, which starts with %s?", f.redirect) //nolint:revive,staticcheck // the mark is the URL's
	}
	if subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(f.state)) != 1 {
		return errors.New("this address is cut short, or belongs to another sign-in")
	}
	select {
	case f.answers <- answer:
	default:
	}
	return nil
}

// Finish waits for the person, and hands the credential to keep. Only then does the browser hear how it went.
func (f *Flow) Finish(ctx context.Context, keep func(credential.Credential) error) error {
	defer f.close()
	defer close(f.done)
	select {
	case answer := <-f.answers:
		// A code that was sent may be redeemed, so its delegation must be kept or ended.
		f.outcome = f.redeem(context.WithoutCancel(ctx), answer, keep)
	case <-ctx.Done():
		if f.outcome = ErrCancelled; errors.Is(ctx.Err(), context.DeadlineExceeded) {
			f.outcome = ErrTimeout
		}
	}
	return f.outcome
}

func (f *Flow) redeem(ctx context.Context, answer url.Values, keep func(credential.Credential) error) error {
	// RFC 9207. A server that sent the browser on to another authority must not get that one's code.
	if from := answer.Get("iss"); from != f.client.Issuer {
		return fmt.Errorf("the answer names %.100q as its authority, and the sign-in began at %s", from, f.client.Issuer)
	}
	if code := answer.Get("error"); answer.Has("error") {
		cause := terminal.Shorten(cmp.Or(answer.Get("error_description"), code), 500)
		if code == "access_denied" {
			return fmt.Errorf("%w: %s", ErrDenied, cause)
		}
		return &api.Error{Status: http.StatusBadRequest, Code: code, Message: cause}
	}
	ctx, cancel := context.WithTimeout(ctx, holder.Timeout)
	defer cancel()
	return f.trade(ctx, f, answer.Get("code"), keep)
}

func forDelegation(asked credential.SignIn) trade {
	return func(ctx context.Context, f *Flow, code string, keep func(credential.Credential) error) error {
		held, err := holder.Request(ctx, f.client, url.Values{
			"grant_type": {api.GrantAuthorizationCode}, "code": {code}, "code_verifier": {f.verifier},
			"client_id": {f.client.Key.DID().String()}, "redirect_uri": {f.redirect},
		})
		if err != nil {
			return err
		}
		err = keep(credential.Credential{Issuer: f.client.Issuer, Key: f.client.Key, Delegation: held.ID, RefreshToken: held.RefreshToken, SignIn: &asked})
		if err != nil {
			_ = f.client.Revoke(ctx, held.RefreshToken) // at worst it ends with its ttl, and its key is gone
		}
		return err
	}
}

// A key that could not be kept is gone, so nothing is left to end.
func redeemAsOperator(ctx context.Context, f *Flow, code string, keep func(credential.Credential) error) error {
	stay, err := client.Call(ctx, f.client, api.OperatorLogin, api.OperatorCode{Code: code, Verifier: f.verifier})
	if err != nil {
		return err
	}
	return keep(credential.Credential{Issuer: f.client.Issuer, Key: f.client.Key, Operator: &stay})
}

func (f *Flow) serveCallback(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet || r.URL.Path != callbackPath || f.take(r.URL.Query()) != nil {
		writePage(w, http.StatusNotFound, "Nothing is here", "This is not the sign-in that Mandat is waiting for. Open the newest link that it gave you.")
		return
	}
	<-f.done
	if f.outcome != nil {
		writePage(w, http.StatusOK, "You are not signed in", "Mandat got no access: "+f.outcome.Error()+". You can close this tab.")
		return
	}
	writePage(w, http.StatusOK, "You are signed in", "You can close this tab, and go back to your terminal or app.")
}

func writePage(w http.ResponseWriter, status int, title, text string) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	fmt.Fprintf(w, page, title, html.EscapeString(text))
}

const page = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>%[1]s</title>
<body style="font: 1rem/1.5 system-ui, sans-serif; max-width: 32rem; margin: 3rem auto; padding: 0 1rem; overflow-wrap: anywhere">
<h1>%[1]s</h1>
<p>%[2]s</p>
`
