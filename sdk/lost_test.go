package sdk_test

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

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
