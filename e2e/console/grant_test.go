package console

import (
	"fmt"
	"html"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/sdk"
)

const withCases = `
tools:
  pay/*: {}
  pay/close_account: {cases: []}
  pay/export: {args: {path: {path_under: [reports]}, rows: {max: 200, optional: true, nullable: true}}}
  pay/shell:
    cases:
      - args: {command: {command: [git status, {run: git push, not: [--force, "+*"]}, {run: psql, stdin: true}]}}
        other_args: allow
      - confirm: true
  pay/transfer:
    cost: {usd: amount}
    cases:
      - args: {to: {one_of: [acct-1, '"><b class=injected>x</b>']}, amount: {max: 100}}
      - {args: {to: {}, amount: {max: 5000}}, approvals: 1}
`

const fewerCases = `
tools:
  pay/*: {}
  pay/refund: {cases: []}
  pay/list: {cases: [{args: {page: {max: 3}}}]}
  pay/shell: {cases: [{confirm: true}]}
  pay/transfer: {cases: [{args: {to: {one_of: acct-1}, amount: {max: 10}}}]}
`

func TestCasesShowInWords(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	lead := s.Lead("clerk", withCases)
	worker := must(lead.Delegate(t.Context(), sdk.Request{Name: "worker", Grant: must(grant.Parse([]byte(fewerCases)))}))
	page := s.signIn(s.admin).get("/delegations/" + s.id(worker))
	page.html = strings.NewReplacer("&#34;", `"`, "&#43;", "+").Replace(page.html)
	page.says("Exceptpay/close_account pay/refund", "toolspay/refundlimits", `"git push" (never with "--force" or "+*")`, html.EscapeString("<b class=injected>"),
		"pay/list needs the case [page: at most 3; no other arguments]", "pay/shell loses the case [command: ", `pay/transfer needs the case [amount: at most 10; to: only "acct-1"`)
	s.signIn(s.admin).get("").says("4 tool rules", "5 tool rules").lacks("7 tool rules")
}

func TestAThousandToolsAreFolded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	large := withCases
	for i := range 990 {
		large += fmt.Sprintf("  pay/tool_%03d: {args: {n: {max: %d}}}\n", i, max(i, 900))
	}
	worker := must(s.Lead("clerk", large).Root(t.Context(), sdk.Request{Grant: grant.Request{}.WithTools("pay/transfer")}))
	b := newBrowser(t)
	b.signIn(s.link(s.admin, ""))
	b.open(s.URL + "/console/delegations/" + s.id(worker))
	b.shows("tool_019", "881 more", "more tools", "… 973 more", "in one of these cases")
	b.await(`document.body.innerText.split("\n").length < 500`)
}
