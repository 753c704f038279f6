package console

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/mandat/mandat/internal/server/console/display"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/wire/api"
)

// stopList is one of the lists of the Stops page.
type stopList struct {
	Rows []report.Stop
	// Older is the number to go on from, if there are more.
	Older string
}

// stops shows the head of each list, or with the field show a page of one.
func (c *Console) stops(v *visit) error { return c.showStops(v, nil) }

func (c *Console) showStops(v *visit, problem *api.Error) error {
	const fullPage = 50
	data := struct {
		Lists map[string]*stopList
		Pager pager
	}{Lists: map[string]*stopList{}}
	limits, before := map[report.StopList]int{report.Blocking: fullPage, report.Ordered: 20, report.Closed: 5}, int64(0)
	only := report.StopList(v.field("show"))
	if limits[only] != 0 {
		limits = map[report.StopList]int{only: fullPage}
		before, _ = strconv.ParseInt(v.field("after"), 10, 64) // without one, from the newest
	}
	for which, limit := range limits {
		rows, more, err := c.reports.Stops(v.ctx, v.by, which, before, limit)
		if err != nil {
			return err
		}
		list := &stopList{Rows: rows}
		if more {
			list.Older = strconv.FormatUint(rows[len(rows)-1].Number, 10)
		}
		if data.Lists[string(which)] = list; which == only {
			data.Pager, list.Older = newPager(v, list.Older), ""
		}
	}
	return c.show(v, page{Name: "stops", Title: "Stops", Section: "stops", Problem: problem}, data)
}

func (c *Console) resume(v *visit) error {
	// A form that names no stop matches none.
	number, _ := strconv.ParseUint(v.field("stop"), 10, 63)
	repeats, _ := strconv.Atoi(v.field("repeats"))
	result, err := c.a.Resume(v.ctx, v.by, api.ResumeRequest{Target: v.target(), Stop: cmp.Or(number, math.MaxInt64), Repeats: repeats})
	if problem, ok := mistake(err); ok && api.Conflict.Is(err) {
		return c.showStops(v, problem.WithHint("That is newer than the page on which you pressed Resume. This one is current."))
	} else if err != nil {
		return err
	}
	what := cmp.Or(result.Name, display.Short(result.Target), "everything")
	if !result.WasStopped {
		return c.done(v, "/stops", fmt.Sprintf("Resumed already: %s had no stop left to lift, so nothing more was done.", what))
	}
	return c.done(v, "/stops", fmt.Sprintf("Resumed %s: stop %d no longer refuses new delegations. What it halted stays stopped.", what, number))
}
