package console

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/sdk"
)

// textsOf returns the text of each element that a selector finds.
func (b browser) textsOf(selector string) []string {
	script := fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent.replace(/\s+/g, " ").trim())`, selector)
	return must(chromedp.Run(b.ctx, chromedp.Evaluate[[]string](script)))
}

func TestSearchFindsWhatWasMeantFirst(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, base := newBrowser(t), c.URL+api.ConsolePath
		b.signIn(c.link(c.admin, ""))
		search := func(text string) []string {
			b.open(base + "?q=" + url.QueryEscape(text))
			return b.textsOf(".tree .name")
		}

		t.Log("a lead's name finds the lead and its roots, and a lead that has none")
		errands := c.agentFor("ann", "errands")
		c.Lead("bossy", ceiling)
		b.load(chromedp.SendKeys(chromedp.CSS(`[name="q"]`), " Boss"+kb.Enter))
		if leads, rows := b.textsOf("#leads .name"), b.textsOf(".tree .name"); !slices.Equal(leads, []string{"boss", "bossy"}) || !slices.Equal(rows, []string{"errands"}) {
			t.Errorf("a lead's name finds the leads %q and the rows %q", leads, rows)
		}
		b.shows("1 live delegation", "0 live delegations")
		b.shot("search-lead")

		t.Log("letters match in any case and encoding")
		c.delegate(errands, "\u00c9mile")
		c.delegate(errands, "E\u0301MILE-2")
		c.delegate(errands, "Stra\u00dfe \u041c\u0418\u0420")
		for _, text := range []string{"\u00e9mile", "e\u0301mile", "\u00c9MILE", "emile"} {
			if rows := search(text); !slices.Equal(rows, []string{"\u00c9mile", "E\u0301MILE-2"}) {
				t.Errorf("%+q finds %+q", text, rows)
			}
		}
		if rows := search("STRASSE \u043c\u0438\u0440"); len(rows) != 1 {
			t.Errorf("other alphabets find %q", rows)
		}

		t.Log("an exact name comes before 60 older near ones, and the pages have each once")
		c.fanOut(errands, "reader", 60)
		c.delegate(errands, "Reader")
		c.delegate(errands, "reader")
		rows := search("reader")
		b.shows("62 matches")
		b.shot("search-exact")
		b.press(`a[rel="next"]`)
		if rows = append(rows, b.textsOf(".tree .name")...); rows[0] != "reader" || rows[1] != "Reader" || len(rows) != 62 || len(slices.Compact(slices.Sorted(slices.Values(rows)))) != 62 {
			t.Errorf("the pages have %q", rows)
		}

		t.Log("two agents with one name show whom each acts for")
		anns, bobs := c.delegate(errands, "twin"), c.delegate(c.agentFor("bob", "errands"), "twin")
		search("twin")
		if labels := b.textsOf(".tree .label"); len(labels) != 2 || !strings.Contains(labels[0], "for corp:ann") || !strings.Contains(labels[1], "for corp:bob") {
			t.Errorf("the search has %q", labels)
		}
		b.open(base)
		b.shot("tree-twins")
		for selector, want := range map[string]string{".tree .label": "twin for corp:bob", ".tree .act a": "Stop twin, for corp:bob"} {
			if texts := b.textsOf(selector); !slices.ContainsFunc(texts, func(text string) bool { return strings.HasPrefix(text, want) }) {
				t.Errorf("the tree lacks %q: %q", want, texts)
			}
		}
		ambiguous, _ := e2etest.Command(t, "revoke", "twin", "--as", c.Operator).CombinedOutput()
		for subject, agent := range map[string]*sdk.Agent{"corp:ann": anns, "corp:bob": bobs} {
			b.open(base + "/delegations/" + c.id(agent))
			if head := strings.Join(b.textsOf("h1, #own a.danger"), " | "); strings.Count(head, "for "+subject) != 2 {
				t.Errorf("the page of %s's agent has %q", subject, head)
			}
			if want := fmt.Sprintf("%s (for %s)", agent.DID(), subject); !strings.Contains(string(ambiguous), want) {
				t.Errorf("the command's refusal lacks %q: %s", want, ambiguous)
			}
		}
	})
}
