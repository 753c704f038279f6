package demo

import (
	"cmp"
	"context"
	_ "embed" // the page
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/mandat/mandat/internal/wire/api"
)

//go:embed app.html
var appPage string

// app stands for any that holds no key. Like an MCP host, it knows only OAuth.
type app struct {
	links    Console
	files    string // the tool server's URL
	oauth    oauth2.Config
	resource oauth2.AuthCodeOption
	// signedIn calls for whoever allowed the app last.
	signedIn atomic.Pointer[http.Client]
}

func newApp(ctx context.Context, links Console, resource string) (http.Handler, error) {
	a := &app{links: links, files: resource, resource: oauth2.SetAuthURLParam("resource", resource), oauth: oauth2.Config{
		RedirectURL: links.App + "/callback",
		Endpoint:    oauth2.Endpoint{AuthURL: links.Issuer + "/authorize", TokenURL: links.Issuer + "/token", AuthStyle: oauth2.AuthStyleInParams},
	}}
	registration, err := postJSON(ctx, http.DefaultClient, links.Issuer+"/register",
		fmt.Sprintf(`{"client_name": "Pretend app", "redirect_uris": [%q], "token_endpoint_auth_method": "none"}`, a.oauth.RedirectURL))
	if err != nil {
		return nil, err
	}
	var registered struct {
		ID string `json:"client_id"`
	}
	if err := json.Unmarshal(registration, &registered); err != nil {
		return nil, err
	}
	a.oauth.ClientID = registered.ID
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", a.home)
	mux.HandleFunc("GET /connect", a.connect)
	mux.HandleFunc("GET /callback", a.callback)
	return mux, nil
}

func (a *app) home(w http.ResponseWriter, r *http.Request) {
	tool, args := "/read", `{"path": "/project/README.md"}`
	if r.URL.Query().Has("write") {
		tool, args = "/write", `{"path": "/project/drafts/plan.md"}`
	}
	var answer []byte
	var err error
	if signedIn := a.signedIn.Load(); signedIn != nil {
		answer, err = postJSON(r.Context(), signedIn, a.files+tool, args)
	}
	a.show(w, string(answer), err)
}

func (a *app) connect(w http.ResponseWriter, r *http.Request) {
	verifier := oauth2.GenerateVerifier()
	http.SetCookie(w, &http.Cookie{Name: "verifier", Value: verifier, HttpOnly: true, SameSite: http.SameSiteLaxMode}) //nolint:gosec // loopback has no TLS
	http.Redirect(w, r, a.oauth.AuthCodeURL(oauth2.S256ChallengeFromVerifier(verifier), oauth2.S256ChallengeOption(verifier), a.resource), http.StatusSeeOther)
}

func (a *app) callback(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	verifier, err := r.Cookie("verifier")
	if err != nil || !query.Has("code") {
		a.show(w, "", errors.New("the app got no mandate: "+query.Get("error_description")))
		return
	}
	token, err := a.oauth.Exchange(r.Context(), query.Get("code"), oauth2.VerifierOption(verifier.Value), a.resource)
	if err != nil {
		a.show(w, "", err)
		return
	}
	a.signedIn.Store(a.oauth.Client(context.WithoutCancel(r.Context()), token))
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (a *app) show(w http.ResponseWriter, answer string, problem error) {
	w.Header().Set("Cache-Control", "no-store")
	refusal, _ := errors.AsType[*api.Refusal](problem)
	data := map[string]any{"Answer": answer, "Problem": problem, "Refusal": refusal, "Links": a.links}
	_ = template.Must(template.New("").Parse(appPage)).Execute(w, data) // the browser has gone
}

// postJSON returns a refusal as an error.
func postJSON(ctx context.Context, client *http.Client, url, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if refusal := new(api.Refusal); err == nil && resp.StatusCode >= http.StatusBadRequest {
		return nil, cmp.Or(json.Unmarshal(answer, refusal), error(refusal))
	}
	return answer, err
}
