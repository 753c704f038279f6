package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/console/display"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

const (
	pressAgain     = "To stop it now, press Stop now below."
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
	if api.Conflict.Is(err) {
		return c.askWhich(v, err)
	} else if err != nil {
		return err
	}
	aim, err := c.reports.Aim(v.ctx, v.by, preview.Kind, preview.Target)
	if err != nil {
		return err
	}
	p, reason := page{Name: "stop", Title: "Stop", Section: "stops", Problem: problem}, v.field("reason")
	if u, found := c.unsentStop(v); found && problem == nil && u.kind == string(preview.Kind) && u.target == preview.Target {
		reason, p.status = u.reason, http.StatusOK
		p.Problem = api.AccessDenied.Errorf("nothing was stopped when you pressed Stop, since your sign-in had ended").WithHint(pressAgain)
	}
	return c.show(v, p, struct {
		api.Stop
		Aim          authority.Aim
		Unlisted     int
		Reason, Form string
	}{preview, aim, preview.Count - len(preview.Halted), reason, rand.Text()})
}

// askWhich lets someone choose, if a conflict is that a name has several meanings.
func (c *Console) askWhich(v *visit, conflict error) error {
	aims, more, err := c.a.Meanings(v.ctx, v.by, v.field("target"))
	if err != nil || len(aims) < 2 {
		return cmp.Or(err, conflict)
	}
	return c.show(v, page{Name: "which", Title: "Stop", Section: "stops", status: http.StatusConflict}, struct {
		Name string
		Aims []authority.Aim
		More bool
	}{v.field("target"), aims, more})
}

func (c *Console) stop(v *visit) error {
	// Whoever has pressed Stop means it, even if they then leave the page.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(v.ctx), formTimeout)
	defer cancel()
	s, err := c.a.BeginRevoke(ctx, v.by, api.StopRequest{Target: v.target(), Reason: v.field("reason")}, v.field("form"))
	if problem, ok := mistake(err); ok {
		return c.showPreview(v, nothingWas("stopped", problem).WithHint("%s", cmp.Or(problem.Hint, pressAgain)))
	} else if err != nil {
		return err
	}
	c.dropCookie(v, unsentName)
	what := cmp.Or(s.Name, display.Short(s.Target), "everything")
	if s.Kind == revocation.Subject {
		what = "all that acts for " + s.Target
	}
	outcome := fmt.Sprintf("You stopped %s, as stop %d.", what, s.Number)
	if s.First != nil && s.First.By != cmp.Or(v.by.Person, v.operator.Name) {
		outcome = fmt.Sprintf("Someone was first: %s had been stopped %s.", what, s.First)
	} else if s.First == nil && s.Repeated { // it may have been their own first click
		outcome = fmt.Sprintf("Stopped already: %s is under stop %d.", what, s.Number)
	}
	return c.done(v, fmt.Sprintf("/stops/%d", s.Number), outcome)
}

// landing shows the verifiers confirming a stop. It reads only SQL, so any
// replica can show it, for a stop made anywhere.
func (c *Console) landing(v *visit) error {
	number, err := strconv.ParseUint(v.r.PathValue("number"), 10, 63)
	if err != nil {
		return api.NotFound.Errorf("there is no such stop")
	}
	var data struct {
		report.Stop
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
	if data.Stop, err = c.reports.Stop(v.ctx, v.by, number); err != nil {
		return err
	}
	for _, e := range recorded.Entries {
		if confirmed := e.Event.Confirmation; confirmed != nil {
			data.Verifiers = nil
			for _, confirmation := range confirmed.Verifiers {
				data.Verifiers = append(data.Verifiers, report.Process{Confirmation: confirmation})
			}
		}
	}
	data.Final = !slices.ContainsFunc(data.Verifiers, func(s report.Process) bool { return s.Waiting })
	p := page{Name: "landing", Title: fmt.Sprintf("Stop %d", number), Section: "stops", Refresh: usualRefresh}
	if !data.Final {
		p.Refresh = landingRefresh
	}
	return c.show(v, p, data)
}
