package supervise

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/server/webhook"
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
	// Text is for chat systems, which render it: it has nothing that an agent wrote.
	Text       string    `json:"text"`
	Link       string    `json:"link"`
	Lead       string    `json:"lead"`
	Delegation string    `json:"delegation"`
	Tool       string    `json:"tool"`
	Needed     int       `json:"needed"`
	Expires    time.Time `json:"expires"`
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
	id := cmp.Or(a.Plan, a.ID)
	link := s.a.Issuer + "/console/approvals/" + id
	body, err := json.Marshal(notice{
		Version: 1, Type: "approval.requested", ID: id, Link: link, Lead: a.Lead, Delegation: a.Delegation, Tool: a.Tool,
		Text:   fmt.Sprintf("An agent of %s needs the approval of %s: %s", a.Lead, people(a.Needed), link),
		Needed: a.Needed, Expires: store.Time(a.ExpiresMS),
	})
	if err != nil {
		return err
	}
	var next int64
	failure := s.Webhook.Send(ctx, id, body, s.a.Now())
	if failure != nil {
		next = s.a.Now().Add(min(time.Second<<min(a.Notices-1, 8), maxNoticePause)).UnixMilli()
	}
	_, err = s.renotify(ctx, &a, next)
	return cmp.Or(failure, err)
}

func (s *Supervisor) renotify(ctx context.Context, a *store.Approval, nextMS int64) (taken bool, err error) {
	err = s.a.Store.Control(ctx, func(tx *store.Tx) (err error) {
		taken, err = tx.Renotify(*a, nextMS)
		return err
	})
	a.NotifyMS = nextMS
	return taken, err
}
