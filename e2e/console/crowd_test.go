package console

import (
	"cmp"
	"fmt"
	"html"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
)

// crowd fills a company with over 10,000 live delegations of 40 users, half of them Ann's,
// and with calls, requests, a plan, stops and closes. It returns pages that no link need lead to.
func (c *company) crowd() (paths []string) {
	ctx := c.t.Context()
	wide := must(c.agentFor("ann", "quarterly close").Delegate(ctx, sdk.Request{Name: "dispatcher", Intent: "match each invoice to its order"}))
	c.fanOut(wide, "matcher", 5000)
	teams := []*sdk.Agent{c.agentFor("ann", "errands"), c.agentFor("bob", "errands")}
	for i := range 48 {
		teams = append(teams, c.agentFor(fmt.Sprint("user-", i%38), "errands"))
	}
	var calls errgroup.Group
	calls.SetLimit(8)
	var requests []string
	for i, team := range teams {
		limits := fmt.Sprintf(`{budget: {usd: 200}, tools: {pay/list: {}, pay/send: {args: {to: {}, amount: {max: %d}}}}}`, 50+i%15*10)
		buyer := must(team.Delegate(ctx, sdk.Request{Name: "buyer", Intent: "order supplies", Grant: must(grant.Parse([]byte(limits)))}))
		c.fanOut(buyer, "reader", 105)
		for n := range 60 {
			calls.Go(func() error { c.call(buyer, []string{"list", "list", "list", "refund"}[n%4], `{}`); return nil })
		}
		for n := range 3 {
			requests = append(requests, c.call(buyer, "send", fmt.Sprintf(`{"amount":%d,"to":"acct-%d"}`, 10+n, i)).Approval)
		}
	}
	must(0, calls.Wait())
	for _, answer := range []api.ApprovalAnswer{
		{ID: requests[0], Note: "not this supplier"},
		{ID: requests[1], Approve: true},
		{ID: requests[3], Approve: true, Always: &api.Always{Seconds: 86400, SubjectOnly: true}},
	} {
		must(client.Call(ctx, c.admin, api.Answer, answer))
	}
	var planned []sdk.PlannedCall
	for i := range 12 {
		planned = append(planned, sdk.PlannedCall{Tool: "pay/send", Args: fmt.Appendf(nil, `{"amount":%d,"to":"acct-%d"}`, i+1, i)})
	}
	plan := must(wide.RequestPlan(ctx, planned))
	rogue := c.delegate(teams[0], "rogue")
	c.fanOut(rogue, "copy", 100)
	for _, target := range []api.Target{{Name: "rogue"}, {Subject: "corp:user-20"}} {
		must(client.Call(ctx, c.admin, api.Revoke, api.StopRequest{Target: target, Reason: "it pays the wrong account"}))
	}
	for i := range 60 {
		must(0, c.delegate(teams[i%2], "short job").End(ctx))
	}
	return []string{
		"", "?q=reader-7", "?q=boss", "?show=all", "/delegations/" + c.id(wide), "/who-can?tool=pay/send", "/stop?kind=all",
		"/approvals/" + requests[2], "/approvals/" + plan, "/record?verdict=denied", "/nothing",
	}
}

var (
	links      = regexp.MustCompile(`<a [^>]*href="([^"]+)"`)
	particular = regexp.MustCompile(`_[0-9a-v]{26}|_?\d+\b`)
	notInName  = regexp.MustCompile(`[^a-z]+`)
)

// sortOf is the same for pages that differ only in what they are about.
func sortOf(page *url.URL) string {
	name, query := particular.ReplaceAllString(page.Path, "-x"), page.Query()
	for _, key := range slices.Sorted(maps.Keys(query)) {
		if name += " " + key; slices.Contains([]string{"show", "kind", "list"}, key) {
			name += " " + query.Get(key)
		}
	}
	return strings.Trim(notInName.ReplaceAllString(name, "-"), "-")
}

// TestScreenshotsOfACrowd follows the links, and saves one page of each sort, and its time, in the folder "crowd".
func TestScreenshotsOfACrowd(t *testing.T) {
	dir := os.Getenv("MANDAT_TEST_SCREENSHOTS")
	if dir == "" {
		t.Skip("MANDAT_TEST_SCREENSHOTS names no folder")
	}
	must(0, os.MkdirAll(filepath.Join(dir, "crowd"), 0o750))
	everywhere(t, func(t *testing.T, c *company) {
		_, database, _ := strings.Cut(strings.ToLower(t.Name()), "/")
		paths, times := c.crowd(), ""
		for role, sub := range map[string]string{"admin": "ruth", "person": "ann"} {
			v, seen := c.person(sub), map[string]bool{}
			var pages []*url.URL
			for i, path := range paths {
				pages = append(pages, must(url.Parse(v.base+path)))
				seen[sortOf(pages[i])] = true
			}
			var b browser
			for i := 0; i < len(pages); i++ {
				began := time.Now()
				page := v.open(pages[i].String())
				name := fmt.Sprintf("%s-%s-%02d-%s", database, role, i, cmp.Or(strings.TrimPrefix(strings.TrimPrefix(sortOf(pages[i]), "console"), "-"), "tree"))
				times += fmt.Sprintf("%5d ms %4d kB %d %s\n", time.Since(began).Milliseconds(), len(page.html)/1000, page.StatusCode, name)
				if page.StatusCode >= 500 {
					t.Errorf("%s: %s", pages[i], page.text())
				}
				for _, link := range links.FindAllStringSubmatch(page.html, -1) {
					if next := must(pages[i].Parse(html.UnescapeString(link[1]))); strings.HasPrefix(next.String(), v.base) && !seen[sortOf(next)] {
						seen[sortOf(next)], pages = true, append(pages, next)
					}
				}
				if i%10 == 0 { // a browser's time is limited
					b = newBrowser(t)
					b.signInAs(c, sub)
				}
				b.open(pages[i].String())
				b.shot("crowd/" + name)
				must(0, chromedp.Do(b.ctx, chromedp.Navigate("about:blank"))) // or it would go on updating
			}
		}
		must(0, os.WriteFile(filepath.Join(dir, "crowd", database+"-times.txt"), []byte(times), 0o600))
	})
}
