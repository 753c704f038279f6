package supervise

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/server/webhook"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	noticeEvery    = 200 * time.Millisecond
	noticesAtOnce  = 8
	maxNoticePause = time.Minute
)

// notice holds no arguments, and its link needs a signed-in approver.
type notice struct {
	Version int    `json:"version"`
	Type    string `json:"type"`
	ID      string `json:"id"`
	// Text is for chat systems, which render it: it has nothing that an agent or a user
	// wrote, so neither a subject nor a group's name.
	Text       string    `json:"text"`
	Link       string    `json:"link"`
	Lead       string    `json:"lead"`
	Delegation string    `json:"delegation"`
	Tool       string    `json:"tool"`
	Needed     int       `json:"needed"`
	Expires    time.Time `json:"expires"`
	// Demands are those that are not met. Approvers are theirs, with the subject spelled out.
	Demands   []api.Quorum `json:"demands"`
	Approvers []string     `json:"approvers"`
	Subject   string       `json:"subject,omitzero"` // only if it is asked
}

// notify tells the webhook of pending requests, at least once each, and keeps
// trying until they are answered or expire.
func (s *Supervisor) notify(ctx context.Context) error {
	due, err := s.a.Store.Read(ctx).Unnoticed(s.a.Now().UnixMilli(), noticesAtOnce)
	if err != nil {
		return err
	}
	var sending errgroup.Group
	for _, a := range due {
		sending.Go(func() error { return s.sendNotice(ctx, a) })
	}
	return sending.Wait()
}

func (s *Supervisor) sendNotice(ctx context.Context, a store.Approval) error {
	// The next try is set first, so that a crash or another replica repeats
	// the notice only after this attempt's time.
	a.Notices++
	taken, err := s.renotify(ctx, &a, s.a.Now().Add(2*webhook.Timeout).UnixMilli())
	if !taken || err != nil {
		return err
	}
	unmet, open, err := s.unmet(s.a.Store.Read(ctx), &a)
	if err != nil {
		return err
	}
	var next int64
	if len(unmet) == 0 {
		if open { // an approval may yet stop counting
			next = s.a.Now().Add(maxNoticePause).UnixMilli()
		}
		_, err = s.renotify(ctx, &a, next)
		return err
	}
	n := s.noticeOf(a, unmet)
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	id := n.ID
	if a.Round > 0 { // a receiver drops an id that it has seen
		id = fmt.Sprintf("%s_%d", a.ID, a.Round)
	}
	failure := s.Webhook.Send(ctx, id, body, s.a.Now())
	if failure != nil {
		next = s.a.Now().Add(min(time.Second<<min(a.Notices-1, 8), maxNoticePause)).UnixMilli()
	}
	_, err = s.renotify(ctx, &a, next)
	return cmp.Or(failure, err)
}

// unmet returns the demands that a request, or all of its plan, still waits for.
func (s *Supervisor) unmet(r store.Reader, a *store.Approval) (unmet []api.Quorum, open bool, err error) {
	rows, d, err := find(r, cmp.Or(a.Plan, a.ID))
	if api.NotFound.Is(err) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	a.Subject = d.Subject
	votes := s.newCounter(r)
	for _, row := range rows {
		t, err := votes.count(row, d)
		if err != nil {
			return nil, false, err
		}
		for _, demand := range t.Demands {
			if open = open || t.State.IsOpen(); t.State == api.Pending && isUnmet(demand) {
				unmet = withDemand(unmet, api.Quorum{Approvals: demand.Approvals, Approvers: demand.Approvers})
			}
		}
	}
	return unmet, open, nil
}

func (s *Supervisor) noticeOf(a store.Approval, unmet []api.Quorum) notice {
	n := notice{
		Version: 1, Type: "approval.requested", ID: cmp.Or(a.Plan, a.ID), Lead: a.Lead, Delegation: a.Delegation, Tool: a.Tool,
		Needed: largest(unmet), Expires: store.Time(a.ExpiresMS), Demands: unmet, Approvers: approversOf(unmet),
	}
	if i := slices.Index(n.Approvers, api.BySubject); i >= 0 && strings.HasPrefix(a.Subject, "did:") {
		n.Approvers = slices.Delete(n.Approvers, i, i+1) // the chain has no user
	} else if i >= 0 {
		n.Approvers[i], n.Subject = a.Subject, a.Subject
	}
	nameless := make([]api.Quorum, len(unmet))
	for i, demand := range unmet {
		words := slices.Clone(demand.Approvers)
		for j, word := range words {
			if strings.HasPrefix(word, api.ByGroup) {
				words[j] = "a group"
			}
		}
		nameless[i] = api.Quorum{Approvals: demand.Approvals, Approvers: slices.Compact(words)}
	}
	n.Link = api.ApprovalURL(s.a.Issuer, n.ID)
	n.Text = fmt.Sprintf("An agent of %s needs the approval of %s: %s", a.Lead, whom(nameless...), n.Link)
	return n
}

func (s *Supervisor) renotify(ctx context.Context, a *store.Approval, nextMS int64) (taken bool, err error) {
	err = s.a.Store.Control(ctx, func(tx *store.Tx) (err error) {
		taken, err = tx.Renotify(*a, nextMS)
		return err
	})
	a.NotifyMS = nextMS
	return taken, err
}
