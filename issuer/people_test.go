package issuer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

func TestAPersonsRequestsCountAgainstThemAlone(t *testing.T) {
	corp := httptest.NewUnstartedServer(nil)
	t.Cleanup(corp.Close)
	s := newSite(t, func(c *Config) {
		at, dir := "http://"+corp.Listener.Addr().String(), t.TempDir()
		corp.Config.Handler = idp.New(idp.Config{Issuer: at, ClientID: "mandat", ClientSecret: "secret", RedirectURI: c.URL + "/sign-in/callback",
			People: []idp.Person{{Sub: "ann"}, {Sub: "bob"}, {Sub: "sam", Groups: []string{"sre"}}}})
		corp.Start()
		c.File = filepath.Join(dir, "mandat.yaml")
		must(0, os.WriteFile(filepath.Join(dir, "secret"), []byte("secret"), 0o600))
		must(0, os.WriteFile(c.File, fmt.Appendf(nil, "version: 1\nproviders: [{name: corp, issuer: %q, audience: mandat, client_id: mandat, "+
			"client_secret_file: secret, operators: [{group: sre, roles: [on-call]}]}]", at), 0o600))
	})
	ann, bob, sam := s.waysOf("ann"), s.waysOf("bob"), s.waysOf("sam")
	// hold waits for each place, since a request that has been answered may still have one.
	var hold func(places int, during func())
	hold = func(places int, during func()) {
		if places == 0 {
			during()
			return
		}
		must(0, s.gates.People.Pass(t.Context(), "corp:ann", func() error { hold(places-1, during); return nil }))
	}
	for way := range ann {
		hold(16, func() {
			brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			if err := ann[way](brief); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("her %s did not wait beyond her share: %v", way, err)
			}
			must(0, bob[way](t.Context()))
			fill(s.gates.People, "corp:sam", func() { must(0, sam[way](t.Context())) }) // an operator needs no place
		})
		must(0, ann[way](t.Context()))
	}
}

// waysOf signs someone in, and returns a request by each of their ways in.
func (s *site) waysOf(sub string) map[string]func(context.Context) error {
	browser := &http.Client{Jar: must(cookiejar.New(nil)), CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if r.URL.Query().Has("client_id") {
			r.URL.RawQuery += "&login_hint=" + sub
		}
		return nil
	}}
	open := func(ctx context.Context, path string) error {
		reply, err := browser.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, s.URL()+path, nil)))
		if err == nil && (reply.Body.Close() != nil || reply.StatusCode != http.StatusOK) {
			err = errors.New(reply.Status)
		}
		return err
	}
	ctx, key := s.t.Context(), did.NewKey()
	must(0, open(ctx, "/sign-in?provider=corp"))
	vouched := must(s.authority.Store.Read(ctx).Person("corp:" + sub)).Vouched
	must(0, s.authority.Store.Shared(ctx, func(tx *store.Tx) error {
		return tx.AddPersonSignIn(store.PersonSignIn{Vouched: vouched, Holder: key.DID().String(), ExpiresMS: time.Now().Add(time.Hour).UnixMilli()}, 2)
	}))
	return map[string]func(context.Context) error{
		"browser": func(ctx context.Context) error { return open(ctx, api.ConsolePath+"/approvals") },
		"command line": func(ctx context.Context) error {
			_, err := client.Call(ctx, s.admin.As(key), api.Approvals, api.ApprovalQuery{})
			return err
		},
	}
}
