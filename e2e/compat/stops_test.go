package compat

import (
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/sdk"
)

func TestTheReleasedProgramReadsRepeatedStops(t *testing.T) {
	t.Parallel()
	s := newSite(t, e2etest.Serve(t))
	s.Run("revoke", "lead", "--reason", "first")
	s.Run("revoke", "lead", "--reason", "second")
	wantText(t, s.Run("audit", "list", "--kind", "repeat"), "second")
	s.Commands = e2etest.Released(t)
	wantText(t, s.Run("revoke", "lead"), "already revoked")
	wantText(t, s.Run("resume", "lead"), "resumed")
	// Were a repeat taken for a stop, this chain would seem to begin under one.
	s.delegate("lead", "reader", "tools: [api/GET]")
	s.Run("audit", "list")
	s.verifiedExport()
}

func TestReleasedClosesAreListedApart(t *testing.T) {
	t.Parallel()
	for _, database := range [][]string{nil, postgres(t)} {
		a := e2etest.Released(t).Serve(t, database...)
		lead := a.Lead("lead", "tools: [host/Read]")
		stopped, err := lead.Delegate(t.Context(), sdk.Request{Name: "rogue"})
		must(t, err)
		hop, err := stopped.Delegation(t.Context())
		must(t, err)
		a.Run("revoke", hop.ID)
		must(t, lead.Close())
		a.Run("audit", "list")
		a.Kill()
		a.Server, a.Commands = e2etest.Today(t), e2etest.Today(t)
		a.Start()

		jar, _ := cookiejar.New(nil)
		browser := &http.Client{Jar: jar}
		code := regexp.MustCompile(`code=(\w+)`).FindStringSubmatch(a.Run("console", "--json"))[1]
		resp, err := browser.PostForm(a.URL+api.ConsolePath+"/sign-in", url.Values{"code": {code}})
		must(t, errors.Join(err, resp.Body.Close()))
		resp, err = browser.Get(a.URL + api.ConsolePath + "/stops")
		must(t, err)
		page, err := io.ReadAll(resp.Body)
		must(t, errors.Join(err, resp.Body.Close()))
		stops, closes, _ := strings.Cut(string(page), `id="closes"`)
		if !strings.Contains(stops, `/stops/1"`) || strings.Contains(stops, `/stops/2"`) || !strings.Contains(closes, `/stops/2"`) {
			t.Errorf("the page is %s", page)
		}
	}
}
