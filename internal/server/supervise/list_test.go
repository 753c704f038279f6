package supervise_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/verify"
)

func TestLongArgumentsEndAPageEarly(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lead, waiting := w.Lead("lead", "tools: {pay/transfer: {approvals: 1}}"), map[string]bool{}
	for i := range 20 {
		args := fmt.Sprintf(`{"n":%d,"memo":%q}`, i, strings.Repeat("x", 250_000))
		waiting[w.expect(verify.Reason(api.ReasonApproval), lead, "transfer", args).Approval] = true
	}
	for query, more := (api.ApprovalQuery{}), true; more; more = query.Before != "" {
		page, err := client.Call(t.Context(), w.admin, api.Approvals, query)
		w.must(err)
		var size int
		for _, a := range page.Approvals {
			if size += len(a.Args); !waiting[a.ID] {
				t.Errorf("%s is listed twice", a.ID)
			}
			delete(waiting, a.ID)
		}
		if query.Before = page.Next; size > 3<<20 {
			t.Errorf("a page holds %d bytes of arguments", size)
		}
	}
	if len(waiting) > 0 {
		t.Errorf("%d requests were not listed", len(waiting))
	}
}
