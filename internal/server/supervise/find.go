package supervise

import (
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// requests are all that there are, or those that someone may see.
type requests interface {
	ApprovalsOf(id string) ([]store.Approval, error)
}

// find returns a request, or a plan's, with their delegation.
func find(r store.Reader, id string) ([]store.Approval, store.Delegation, error) {
	return findAmong(r, r, id)
}

func findAmong(among requests, r store.Reader, id string) (rows []store.Approval, d store.Delegation, err error) {
	if api.ApprovalID.Matches(id) || api.PlanID.Matches(id) {
		rows, err = among.ApprovalsOf(id)
	}
	if err == nil && len(rows) > 0 {
		d, err = r.Delegation(rows[0].Delegation)
	}
	if isMissing(err) || (err == nil && len(rows) == 0) {
		err = errNoRequest(id)
	}
	for i := range rows {
		rows[i].Subject = d.Subject // an older replica stores none
	}
	return rows, d, err
}

// findCounted is find, with each request's state as it is now.
func (s *Supervisor) findCounted(r store.Reader, id string) ([]store.Approval, store.Delegation, error) {
	rows, d, err := find(r, id)
	votes := s.newCounter(r)
	for i := 0; i < len(rows) && err == nil; i++ {
		var t tally
		t, err = votes.count(rows[i], d)
		rows[i].State = t.State
	}
	return rows, d, err
}

func errNoRequest(id string) error {
	return api.NotFound.Errorf("there is no request or plan %.40q", id).WithHint("\"mandat approvals list\" shows them")
}

// stateOf says whether a request has ended, which upkeep may not have stored yet. Whether
// an open one is approved is for [counter.count] to say.
func (s *Supervisor) stateOf(a store.Approval, d store.Delegation) api.ApprovalState {
	switch {
	case !a.State.IsOpen():
		return a.State
	case s.a.StateOf(d) == api.Stopped:
		return api.Cancelled
	case s.a.Now().UnixMilli() >= a.ExpiresMS:
		return api.Expired
	}
	return a.State
}
