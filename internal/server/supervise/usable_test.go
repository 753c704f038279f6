package supervise_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

func (a asker) usable(tools ...api.TieredTool) ([]string, error) {
	reply, err := client.Call(a.w.t.Context(), a.client, api.Usable, api.UsableRequest{Token: a.token, Tools: tools})
	return reply.Tools, err
}

func TestUsableToolsAreThoseThatSomeCallCouldUse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lead := w.Lead("lead", "tier: write\ntools: {host/*: {}, host/never: {cases: []}, host/small: {args: {n: {max: 1}}}, pay/transfer: {}}")
	tools := []api.TieredTool{
		{Tool: "host/any", Tier: grant.Read}, {Tool: "bare", Tier: grant.Write}, {Tool: "host/small", Tier: grant.Read}, {Tool: "pay/transfer", Tier: grant.Write},
		{Tool: "host/never", Tier: grant.Read}, {Tool: "host/unstated"}, {Tool: "host/high", Tier: grant.Critical},
		{Tool: "pay/other", Tier: grant.Read}, {Tool: "nobody/any", Tier: grant.Read}, {Tool: "", Tier: grant.Read},
	}
	all, child := w.asker(lead), w.asker(w.child(lead, "child", "audience: [host]"))
	if got, err := all.usable(tools...); err != nil || !slices.Equal(got, []string{"host/any", "bare", "host/small", "pay/transfer"}) {
		t.Errorf("the lead: %v, %v", got, err)
	}
	if got, err := child.usable(tools...); err != nil || !slices.Equal(got, []string{"host/any", "bare", "host/small"}) {
		t.Errorf("without the audience: %v, %v", got, err)
	}
	if got, err := (asker{w, child.client, all.token}).usable(tools...); !api.InvalidRequest.Is(err) {
		t.Errorf("another's token: %v, %v", got, err)
	}
	w.Revoke("child")
	_, err := child.usable(tools...)
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Reason != api.ReasonRevoked {
		t.Errorf("after the stop: %v", err)
	}
}

func TestUsableWithAGrantByHash(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var granted, want []string
	var tools []api.TieredTool
	for i := range 5000 {
		tool := fmt.Sprintf("host/a_tool_with_the_number_%d", i)
		if tools = append(tools, api.TieredTool{Tool: tool, Tier: grant.Read}); i%5 == 0 {
			granted, want = append(granted, tool+": {}"), append(want, tool)
		}
	}
	a := w.asker(w.Lead("lead", "tools: {"+strings.Join(granted, ", ")+"}"))
	if got, err := a.usable(tools...); err != nil || !slices.Equal(got, want) || len(a.token) > 4<<10 {
		t.Errorf("%d tools of %d, with a token of %d bytes: %v", len(got), len(want), len(a.token), err)
	}
}
