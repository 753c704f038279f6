package console

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

const (
	recentStops    = 20
	landingRefresh = 400 * time.Millisecond
)

// target reads the fields kind and target. Any other kind is a name, a DID or an id.
func (v *visit) target() api.Target {
	switch revocation.Kind(v.field("kind")) {
	case revocation.All:
		return api.Target{All: true}
	case revocation.Subject:
		return api.Target{Subject: v.field("target")}
	}
	return api.Target{Name: v.field("target")}
}

// previewStop puts the resolved target in its form, so that what is stopped is
// what was shown, even if a name has changed hands meanwhile.
func (c *Console) previewStop(v *visit) error { return c.showPreview(v, nil) }

func (c *Console) showPreview(v *visit, problem *api.Error) error {
	preview, err := c.a.Revoke(v.ctx, v.by, api.StopRequest{Target: v.target(), DryRun: true})
	if err != nil {
		return err
	}
	p := page{Name: "stop", Title: "Stop", Section: "stops"}
	if problem != nil {
		p.status = problem.Status
	}
	return c.show(v, p, struct {
		api.Stop
		Unlisted int
		Reason   string
		Problem  *api.Error
	}{preview, preview.Count - len(preview.Halted), v.field("reason"), problem})
}

func (c *Console) stop(v *visit) error {
	number, err := c.a.BeginRevoke(v.ctx, v.by, api.StopRequest{Target: v.target(), Reason: v.field("reason")})
	if problem, ok := mistake(err); ok {
		return c.showPreview(v, problem)
	} else if err != nil {
		return err
	}
	return c.redirect(v, fmt.Sprintf("/stops/%d", number))
}

// landing shows the verifiers confirming a stop. It reads only SQL, so any
// replica can show it, for a stop made anywhere.
func (c *Console) landing(v *visit) error {
	number, err := strconv.ParseUint(v.r.PathValue("number"), 10, 63)
	if err != nil {
		return api.NotFound.Errorf("there is no such stop")
	}
	var data struct {
		Number    uint64
		Entry     *line
		Halted    api.Count
		Verifiers []report.Process
		Final     bool
		// UnknownSubject is set if the stop names one that nobody has had.
		UnknownSubject *api.UnknownSubject
	}
	if data.Verifiers, err = c.reports.Progress(v.ctx, v.by, number); err != nil {
		return err
	}
	if data.Halted, err = c.reports.Halted(v.ctx, v.by, api.StopQuery{Number: number}); err != nil {
		return err
	}
	if data.UnknownSubject, err = c.reports.UnknownSubject(v.ctx, v.by, number); err != nil {
		return err
	}
	recorded, err := c.reports.Explain(v.ctx, v.by, event.Reference{ID: event.StopID(number)})
	if err != nil && !api.NotFound.Is(err) { // retention may have removed it
		return err
	}
	lines, err := c.lines(v, recorded.Entries)
	if err != nil {
		return err
	}
	for _, l := range lines {
		if l.Event.Stop != nil {
			data.Entry = &l
		} else if confirmed := l.Event.Confirmation; confirmed != nil {
			data.Verifiers = nil
			for _, confirmation := range confirmed.Verifiers {
				data.Verifiers = append(data.Verifiers, report.Process{Confirmation: confirmation})
			}
		}
	}
	data.Number, data.Final = number, !slices.ContainsFunc(data.Verifiers, func(s report.Process) bool { return s.Waiting })
	p := page{Name: "landing", Title: fmt.Sprintf("Stop %d", number), Section: "stops", Refresh: usualRefresh}
	if !data.Final {
		p.Refresh = landingRefresh
	}
	return c.show(v, p, data)
}

func (c *Console) stops(v *visit) (err error) {
	var data struct {
		Blocks []store.Block
		Pager  pager
		Lines  []line
	}
	before, _ := strconv.ParseInt(v.field("after"), 10, 64) // without one, from the newest
	blocks, more, err := c.reports.Blocks(v.ctx, v.by, before)
	if err != nil {
		return err
	}
	var next string
	if more {
		next = strconv.FormatUint(blocks[len(blocks)-1].Stop, 10)
	}
	data.Blocks, data.Pager = blocks, newPager(v, next)
	recent, err := c.reports.Entries(v.ctx, v.by, event.Query{Kind: event.KindStop, Limit: recentStops})
	if err != nil {
		return err
	}
	if data.Lines, err = c.lines(v, recent.Entries); err != nil {
		return err
	}
	// No refresh: a row must not move while someone aims at its Resume.
	return c.show(v, page{Name: "stops", Title: "Stops", Section: "stops"}, data)
}

func (c *Console) resume(v *visit) error {
	if _, err := c.a.Resume(v.ctx, v.by, v.target()); err != nil {
		return err
	}
	return c.done(v, "/stops", "Resumed.")
}
