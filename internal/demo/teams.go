package demo

import (
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/sdk"
)

// liveTools are the live demo's verifiers, with their tools' tiers.
var liveTools = map[string]tools{
	"files": {"list": {Tier: grant.Read}, "read": {Tier: grant.Read}, "write": {Tier: grant.Write}, "delete": {Tier: grant.Critical}},
	"pay":   {"invoices": {Tier: grant.Read}, "refund": {Tier: grant.Critical}, "transfer": {Tier: grant.Critical}},
	"mail":  {"send": {Tier: grant.Write}},
}

// team is a lead and the tree that it grows for its task. The first member is the root.
type team struct {
	lead, ceiling string
	members       []member
}

type member struct {
	parent              int
	name, intent, grant string
	// calls are made in turn, again and again; plan is asked for once.
	calls, plan []sdk.PlannedCall
}

// calls takes tools and arguments in turn.
func calls(pairs ...string) (all []sdk.PlannedCall) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		all = append(all, sdk.PlannedCall{Tool: pairs[0], Args: []byte(pairs[1])})
	}
	return all
}

var teams = []team{{
	lead: "release-bot",
	ceiling: `
budget: {calls: 200000}
tools:
  files/*: {args: {path: {path_under: [/project]}}}
  files/delete: {args: {path: {path_under: [/project]}}, approvals: 1}`,
	members: []member{
		{name: "release-4.2", intent: "prepare the 4.2 release", grant: `budget: {calls: 1000}`},
		{
			name: "researcher", intent: "find what changed since 4.1", grant: `{tier: read, budget: {calls: 400}}`,
			calls: calls("files/list", `{"path":"/project/src"}`, "files/read", `{"path":"/project/CHANGES.md"}`),
		},
		{
			parent: 1, name: "docs-reader", intent: "read the guides",
			grant: `{budget: {calls: 120}, tools: {files/read: {args: {path: {path_under: [/project/docs]}}}}}`,
			calls: calls("files/read", `{"path":"/project/docs/install.md"}`),
		},
		{
			parent: 2, name: "summarizer", intent: "sum up each page", grant: `budget: {calls: 20}`,
			calls: calls("files/read", `{"path":"/project/docs/api.md"}`, "files/read", `{"path":"/project/docs/../.env"}`),
		},
		{
			name: "writer", intent: "draft the release notes", grant: `{tier: write, depth: 0, budget: {calls: 250}}`,
			calls: calls("files/write", `{"path":"/project/NOTES.md"}`, "files/read", `{"path":"/project/NOTES.md"}`),
		},
		{
			name: "janitor", intent: "remove old build output",
			grant: `tools: {files/delete: {args: {path: {path_under: [/project/dist]}}}}`,
			plan: calls("files/delete", `{"path":"/project/dist/4.0.tar.gz"}`, "files/delete", `{"path":"/project/dist/4.1-rc1.tar.gz"}`,
				"files/delete", `{"path":"/project/dist/4.1-rc2.tar.gz"}`),
		},
	},
}, {
	lead: "billing-bot",
	ceiling: `
budget: {usd: 500000}
tools:
  pay/invoices: {}
  pay/refund: {args: {invoice: {}, amount: {max: 50}}, cost: {usd: amount}}
  pay/transfer: {args: {to: {}, amount: {max: 1000}, memo: {}}, cost: {usd: amount}, approvals: 1}
  mail/send: {args: {to: {email_domain: [example.com]}, body: {}}}`,
	members: []member{
		{name: "month-end", intent: "settle this month's accounts", grant: `budget: {usd: 2500}`, calls: calls("pay/invoices", `{}`)},
		{
			name: "refunds", intent: "refund double charges", grant: `{budget: {usd: 400}, tools: {pay/refund: {args: {amount: {max: 20}}}}}`,
			calls: calls("pay/refund", `{"invoice":"in-2041","amount":4.5}`, "pay/refund", `{"invoice":"in-2077","amount":12.25}`,
				"pay/refund", `{"invoice":"in-2090","amount":45}`),
		},
		{
			name: "payouts", intent: "pay approved supplier invoices", grant: `tools: {pay/invoices: {}, pay/transfer: {}}`,
			calls: calls("pay/transfer", `{"to":"acct-7731","amount":480,"memo":"Hosting, invoice in-1988"}`,
				"pay/invoices", `{}`, "pay/invoices", `{}`, "pay/invoices", `{}`),
		},
		{
			name: "notifier", intent: "tell customers of their refunds", grant: `{tier: write, audience: [mail], tools: {mail/send: {}}}`,
			calls: calls("mail/send", `{"to":"accounts@example.com","body":"Your refund is on its way."}`),
		},
	},
}}
