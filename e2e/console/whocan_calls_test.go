package console

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

// Every entry that is not excluded allows this call, at once or after an approval.
const drawnCall = `{"to":"ann"}`

// drawTools writes the tools of a grant.
func drawTools(r *rand.Rand, more ...string) string {
	entries := append([]string{
		`{}`, `{}`, `{cases: []}`, `{approvals: 1}`, `{approvals: 1, approvers: [group:a]}`, `{approvers: [group:a, operators]}`, `{args: {to: {one_of: [ann, bob]}}}`,
	}, more...)
	tools := []string{"host/x: {}"}
	for _, key := range []string{"pay/*", "pay/s*", "pay/send", "pay/list"} {
		if r.IntN(3) > 0 {
			tools = append(tools, key+": "+entries[r.IntN(len(entries))])
		}
	}
	return "tools: {" + strings.Join(tools, ", ") + "}"
}

func TestWhoCanAgreesWithRealCalls(t *testing.T) {
	t.Parallel()
	const groups, leads = 5, 5
	r := rand.New(rand.NewPCG(19, 0))
	settings := "\n    leads: [l0, l1, l2, l3, l4]\n    permissions:\n"
	const own = `{args: {to: {one_of: ["${user.sub}"]}}}`
	for i, permission := range [groups]string{
		`tools: {host/x: {}, pay/*: {}, pay/send: ` + own + `}`,
		`tools: {host/x: {}, pay/*: {approvals: 1}}`,
		drawTools(r, own), drawTools(r, own), drawTools(r, own),
	} {
		settings += fmt.Sprintf("      - {group: g%d, grant: {%s}}\n", i, permission)
	}
	c := newCompany(t, also(t, func(string) string { return settings }))
	type holder struct {
		*sdk.Agent
		lead, group string // the group is set for a user's root
	}
	var holders []holder
	for i, ceiling := range [leads]string{
		`tools: {host/x: {}, pay/*: {}, pay/send: {args: {to: {one_of: [ann, bob]}}}, pay/list: {approvals: 1, approvers: [group:a]}}`,
		drawTools(r), drawTools(r), drawTools(r), drawTools(r),
	} {
		name, now := fmt.Sprint("l", i), c.config.Now().Unix()
		lead := c.Lead(name, "audience: [host, pay]\n"+ceiling)
		holders = append(holders, holder{must(lead.Root(t.Context(), sdk.Request{Name: "own"})), name, ""})
		for j := range groups {
			group := fmt.Sprint("g", j)
			user := c.corp.Sign("JWT", map[string]any{"iss": c.corp.url, "aud": "mandat", "sub": "ann", "groups": []string{group}, "iat": now, "exp": now + 3600})
			root := must(lead.RootFor(t.Context(), user, sdk.Request{Name: group}))
			holders = append(holders, holder{root, name, group})
			if child, err := root.Delegate(t.Context(), sdk.Request{Name: "child", Grant: must(grant.Parse([]byte(drawTools(r))))}); err == nil {
				holders = append(holders, holder{child, name, ""})
			}
		}
	}
	var can, cannot, clashes int
	for _, tool := range []string{"send", "sell", "list", "other"} {
		found := must(client.Call(t.Context(), c.admin, api.WhoCan, api.WhoCanQuery{Tool: "pay/" + tool}))
		var listed []api.Holder
		for _, g := range found.Chains.Items {
			listed = append(listed, must(client.Call(t.Context(), c.admin, api.WhoCan, api.WhoCanQuery{Tool: found.Tool, List: api.ListDelegations, Group: g.ID})).Delegations.Items...)
		}
		for _, h := range holders {
			refusal, id := c.call(h.Agent, tool, drawnCall), c.id(h.Agent)
			calls := refusal.Reason == "" || refusal.Reason == verify.ReasonApproval
			if calls {
				can++
			} else {
				cannot++
			}
			if slices.ContainsFunc(listed, func(l api.Holder) bool { return l.Delegation == id }) != calls {
				t.Errorf("%s of %s %s: the list of chains is wrong; the call got %+v", tool, h.lead, h.group, refusal)
			}
			i := slices.IndexFunc(found.Leads.Items, func(l api.LeadAccess) bool { return l.Lead == h.lead })
			if calls && i < 0 {
				t.Errorf("%s: %s is not listed", tool, h.lead)
			}
			if h.group == "" {
				continue
			}
			if i >= 0 && strings.Contains(fmt.Sprint(found.Leads.Items[i].NoSharedApprover), h.group) {
				if clashes++; calls {
					t.Errorf("%s of %s %s is said to have no approver, and got %+v", tool, h.lead, h.group, refusal)
				}
			}
			// What depends on a user's claims is listed if it may hold for some user.
			j := slices.IndexFunc(found.Permissions.Items, func(p api.PermissionAccess) bool { return p.Lead == h.lead && p.Group == h.group })
			if (j >= 0) != calls && (j < 0 || !found.Permissions.Items[j].PerUser) {
				t.Errorf("%s of %s %s: the permission is listed: %t; the call got %+v", tool, h.lead, h.group, j >= 0, refusal)
			}
		}
	}
	if can < 50 || cannot < 50 || clashes == 0 {
		t.Errorf("too few to mean much: %d can, %d cannot, %d share no approver", can, cannot, clashes)
	}
}
