package supervise

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	// awaitFor stays under the idle time-outs of common proxies.
	awaitFor = 20 * time.Second
	// Waiting agents look at SQL less often the more they are, so that together
	// they stay under 500 looks a second.
	awaitPoll     = 200 * time.Millisecond
	awaitPollEach = 2 * time.Millisecond
	// awaitLooks keeps a crowd that arrives together from taking all the readers.
	awaitLooks = 2
)

// Await tells an agent how its request or plan stands, holding the answer for a
// while if it is pending.
func (s *Supervisor) Await(ctx context.Context, by authority.Requester, ref api.ApprovalRef) (api.ApprovalStatus, error) {
	r, held := s.a.Store.Read(ctx), time.After(awaitFor)
	s.awaiters.Add(1)
	defer s.awaiters.Add(-1)
	for {
		if err := s.looks.Acquire(ctx, 1); err != nil {
			return api.ApprovalStatus{}, err
		}
		rows, d, err := s.findCounted(r, ref.ID)
		s.looks.Release(1)
		if err == nil && !authority.InChain(d, by.DID.String()) {
			err = errNoRequest(ref.ID)
		}
		if err != nil {
			return api.ApprovalStatus{}, err
		}
		calls := make([]api.CallStatus, len(rows))
		for i, row := range rows {
			calls[i] = api.CallStatus{ID: row.ID, Tool: row.Tool, State: row.State, Note: row.Note}
		}
		status := statusOf(calls)
		if status.State != api.Pending {
			return status, nil
		}
		select {
		case <-time.After(max(awaitPoll, time.Duration(s.awaiters.Load())*awaitPollEach)):
		case <-held:
			return status, nil
		case <-s.a.Draining():
			return status, nil
		case <-ctx.Done():
			return status, ctx.Err()
		}
	}
}

// statusOf sums up the calls' answers. Its note tells a client that reads no more
// which calls of a partly approved plan are refused.
func statusOf(calls []api.CallStatus) api.ApprovalStatus {
	status := api.ApprovalStatus{State: api.Approved, Calls: calls}
	var refused []string
	for i, call := range calls {
		switch {
		case call.State == api.Pending:
			return api.ApprovalStatus{State: api.Pending, Calls: calls}
		case call.Allowed():
			continue
		case status.State != api.Denied:
			status.State, status.Note = call.State, call.Note
		}
		refused = append(refused, fmt.Sprintf("call %d is %s", i+1, call.State))
	}
	if len(refused) > 0 && len(refused) < len(calls) {
		status.Note = strings.TrimSuffix(strings.Join(refused, ", ")+", and the rest may be made: "+status.Note, ": ")
	}
	return status
}
