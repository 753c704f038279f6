package sdk_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
)

// lossy drops the next reply, once it is armed.
type lossy struct{ armed atomic.Bool }

func (l *lossy) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && l.armed.Swap(false) {
		return nil, errors.Join(io.ErrUnexpectedEOF, resp.Body.Close())
	}
	return resp, err
}

func TestDelegateOutlastsALostReply(t *testing.T) {
	a, network := mandattest.New(t), &lossy{}
	files := a.Tool("files", whoAmI)
	lead, err := sdk.Load(a.AddLead("lead", "{audience: [files], scope: [files:read]}"), sdk.WithTransport(network))
	if err != nil {
		t.Fatal(err)
	}
	parent := delegate(t, lead, sdk.Request{})
	network.armed.Store(true)
	if status, body := get(t, delegate(t, parent, sdk.Request{Name: "child"}), files); status != 200 || body != "child" {
		t.Fatalf("%d %s", status, body)
	}
}

func TestCloseEndsALostDelegation(t *testing.T) {
	_, files, lead, _ := wiredLead(t)
	child := delegate(t, lead, sdk.Request{})
	below := delegate(t, child, sdk.Request{})
	child.Lose()
	child.Age(250 * time.Second)
	if _, err := child.Token(t.Context()); err == nil {
		t.Error("a lost delegation was renewed")
	}
	if err := child.Close(); err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, below, files, `"revoked"`)
}

func TestLeadReplacesALostRootAndStillEndsIt(t *testing.T) {
	_, files, lead, _ := wiredLead(t)
	early := delegate(t, lead, sdk.Request{Name: "early"})
	lead.Lose()
	lead.Age(250 * time.Second)
	late := delegate(t, lead, sdk.Request{Name: "late"})
	wantAnswer(t, late, files, "late")
	if err := lead.Close(); err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, early, files, `"revoked"`)
	wantAnswer(t, late, files, `"revoked"`)
}

// unconfirmed holds back the replies to stops, as a dead verifier does.
type unconfirmed struct{ stops atomic.Int32 }

func (u *unconfirmed) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(r)
	if err != nil || r.URL.Path != "/revoke" {
		return resp, err
	}
	u.stops.Add(1)
	<-r.Context().Done()
	return nil, errors.Join(r.Context().Err(), resp.Body.Close())
}

func TestOneRootsWaitHoldsBackNoOther(t *testing.T) {
	a, network := mandattest.New(t), &unconfirmed{}
	files := a.Tool("files", whoAmI)
	lead, err := sdk.Load(a.AddLead("lead", readFiles), sdk.WithTransport(network))
	if err != nil {
		t.Fatal(err)
	}
	early := delegate(t, lead, sdk.Request{})
	lead.Age(5 * time.Hour)
	late := delegate(t, lead, sdk.Request{})
	ctx, giveUp := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- lead.End(ctx) }()
	testenv.Eventually(t, "both stops", func() bool { return network.stops.Load() == 2 })
	if giveUp(); <-ended == nil {
		t.Error("End succeeded without a confirmation")
	}
	wantAnswer(t, early, files, `"revoked"`)
	wantAnswer(t, late, files, `"revoked"`)
}
