package console

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/mandat/mandat/internal/server/console/display"
	"github.com/mandat/mandat/internal/wire/api"
)

func (c *Console) readAlways(v *visit, id string) (*api.Always, error) {
	seconds, _ := strconv.ParseInt(v.field("seconds"), 10, 64) // the supervisor refuses zero
	always := &api.Always{Seconds: seconds, SubjectOnly: v.field("answer") == "always-for" && v.field("whom") != "all"}
	if strings.TrimSpace(v.field("limits")) == "" {
		return always, nil
	}
	list, err := c.s.Approvals(v.ctx, v.by, api.ApprovalQuery{ID: id})
	if err == nil {
		always.Limit, err = display.LimitOf(list.Approvals[0].Tool, v.field("limits"))
	}
	return always, err
}

func (c *Console) withdraw(v *visit) error {
	id := v.field("id")
	if _, err := c.s.Withdraw(v.ctx, v.by, api.ApprovalRef{ID: id}); err != nil {
		return err
	}
	return c.done(v, "/approvals", "The standing approval of "+cmp.Or(v.field("tool"), id)+" is withdrawn. It releases no more calls.")
}
