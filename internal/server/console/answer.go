package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/console/display"
	"github.com/mandat/mandat/internal/wire/api"
)

func (c *Console) answer(v *visit) error {
	var list api.ApprovalList
	answer, err := c.readAnswer(v)
	if err == nil {
		answer.Passkey, err = v.assertion()
	}
	if err == nil {
		list, err = c.s.Answer(v.ctx, v.by, answer)
	}
	if problem, ok := mistake(err); ok {
		return c.showReview(v, problem)
	} else if err != nil {
		return err
	}
	return c.done(v, "/approvals/"+answer.ID, answered(answer, list))
}

// readAnswer reads the form. An answer that is narrower than a plain yes has a name of its
// own, which an older replica refuses: it would ignore the fields that narrow it.
func (c *Console) readAnswer(v *visit) (answer api.ApprovalAnswer, err error) {
	answer = api.ApprovalAnswer{ID: v.r.PathValue("id"), Note: strings.TrimSpace(v.field("note"))}
	switch v.field("answer") {
	case "deny":
	case "approve":
		answer.Approve = true
	case "always", "always-for":
		answer.Approve = true
		answer.Always, err = c.readAlways(v, answer.ID)
	case "each", "approve-all", "deny-all":
		if answer.Calls = readCalls(v); len(answer.Calls) == 0 {
			err = api.InvalidRequest.Errorf("no call was answered").WithHint("Choose Approve or Deny for at least one.")
		}
	default:
		err = api.InvalidRequest.Errorf("the form has no answer")
	}
	return answer, err
}

// readCalls answers only calls that the page showed. Where a call's mark and the button differ, it is denied.
func readCalls(v *visit) (calls []api.CallAnswer) {
	button := v.field("answer")
	for _, id := range v.r.PostForm["call"] {
		switch mark := v.field("answer-" + id); {
		case mark == "deny":
			calls = append(calls, api.CallAnswer{ID: id, Note: strings.TrimSpace(v.field("note-" + id))})
		case button == "deny-all":
			calls = append(calls, api.CallAnswer{ID: id})
		case mark == "approve", button == "approve-all" && slices.Contains(v.r.PostForm["approvable"], id):
			calls = append(calls, api.CallAnswer{ID: id, Approve: true})
		}
	}
	return calls
}

// answered says what an answer did, given the requests as they stand after it.
func answered(answer api.ApprovalAnswer, list api.ApprovalList) string {
	var approved, denied, waiting int
	var unsupervised time.Time
	for _, a := range list.Approvals {
		yes, named := answer.Approve, len(answer.Calls) == 0
		if i := slices.IndexFunc(answer.Calls, func(call api.CallAnswer) bool { return call.ID == a.ID }); i >= 0 {
			yes, named = answer.Calls[i].Approve, true
		}
		switch {
		case named && yes && (a.State.IsOpen() || a.State == api.Used):
			approved++
		case named && !yes && a.State == api.Denied:
			denied++
			if a.UnsupervisedUntil.After(unsupervised) {
				unsupervised = a.UnsupervisedUntil
			}
		}
		if a.State == api.Pending {
			waiting++
		}
	}
	var did []string
	if approved > 0 {
		did = append(did, "approved "+display.Count(approved, "call", "calls"))
	}
	if denied > 0 {
		did = append(did, "denied "+display.Count(denied, "call", "calls"))
	}
	line := "You " + strings.Join(did, " and ") + "."
	if len(did) == 0 {
		line = "You had answered this before. Nothing was changed."
	}
	if waiting > 0 {
		line += " " + display.Count(waiting, "call still waits", "calls still wait") + " for an approval."
	}
	if !unsupervised.IsZero() {
		line += " The denial is final at " + unsupervised.UTC().Format("15:04:05 UTC.")
	}
	for _, st := range list.Standing {
		whom := "every agent of the lead " + st.Lead
		if st.Subject != "" {
			whom += " that acts for " + st.Subject
		}
		line += fmt.Sprintf(" Your standing approval of %s covers %s until %s.", st.Tool, whom, st.Expires.UTC().Format("2006-01-02 15:04 UTC"))
	}
	return line
}
