package mcpguard_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

func TestAStopCancelsACallWhoseClientHungUp(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	a, _ := f.siblings()
	session, hungUp := f.open(a), make(chan struct{})
	f.stream("tools/call", func(r *http.Request, _ *mcpwire.Message, send func(string)) {
		send(`data: {"jsonrpc":"2.0","method":"notifications/progress","params":{}}`)
		<-r.Context().Done()
		close(hungUp)
	})
	resp := f.send(a, call("look", "{}"), session...)
	nextData(t, bufio.NewReader(resp.Body))
	must(t, resp.Body.Close())
	<-hungUp
	f.post(a, request("ping", ""), session...) // an answer under the same id proves nothing
	if f.saw("cancelled") != 0 {
		t.Error("a call that could be resumed was cancelled")
	}
	f.Revoke("a")
	if f.await("DELETE"); f.saw(`"requestId":1`) != 1 {
		t.Errorf("the server saw %q", f.seen)
	}
}

func TestAStopCancelsEveryTask(t *testing.T) {
	const tasks = 1025 // one more than a session remembers
	f := newFixture(t, mcpguard.Config{})
	a, _ := f.siblings()
	session, done := f.open(a), make(chan struct{})
	defer close(done)
	f.intercept(func(_ http.ResponseWriter, r *http.Request, m *mcpwire.Message) bool {
		stuck := m.Method == "tasks/cancel" && m.Params.Text("taskId") == "t1"
		if stuck {
			select {
			case <-done:
			case <-r.Context().Done():
			}
		}
		return stuck
	})
	for i := range tasks {
		f.answer("tools/call", fmt.Sprintf(`{"task":{"taskId":"t%d"}}`, i))
		f.post(a, call("look", "{}"), session...)
	}
	if f.saw(`"taskId":"t0"`) != 1 {
		t.Error("a task was forgotten, and left to run")
	}
	f.Revoke("a")
	f.await(`"taskId":"t2"`) // a slow cancellation holds up no other
}

func TestWhatASessionKeepsIsBounded(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	agent, large := f.Lead("lead", everything), `"`+strings.Repeat("x", 1<<20)+`"`
	want(t, f.post(agent, request("initialize", `"_meta":{"a":`+large+`}`)), "413 ")
	want(t, f.post(agent, request("tools/call", `"name":"look","_meta":{"io.modelcontextprotocol/a":`+large+`}`)), "413 ")
	want(t, f.post(agent, request("tools/call", `"name":"look","_meta":{"a":`+large+`}`)), "200 ")
}

func TestAnUnreadRefusalDoesNotHoldUpAStop(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	a, _ := f.siblings()
	session := f.open(a)
	f.intercept(func(w http.ResponseWriter, _ *http.Request, m *mcpwire.Message) bool {
		if m.Method == mcpwire.ListTools { // more than a connection's buffers hold
			_, _ = w.Write(mcpwire.NewError(m.ID, mcpwire.CodeInternal, strings.Repeat("x", 16<<20), nil).Bytes())
		}
		return m.Method == mcpwire.ListTools
	})
	f.send(a, call("look", "{}"), session...)
	f.Revoke("a")
	f.await("DELETE")
}
