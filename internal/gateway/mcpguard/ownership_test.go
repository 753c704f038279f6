package mcpguard_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk"
)

// siblings returns two agents with one lead and the same grant.
func (f *fixture) siblings() (a, b *sdk.Agent) {
	lead := f.Lead("lead", everything)
	a, err := lead.Delegate(f.t.Context(), sdk.Request{Name: "a"})
	must(f.t, err)
	b, err = lead.Delegate(f.t.Context(), sdk.Request{Name: "b"})
	must(f.t, err)
	return a, b
}

func nextData(t *testing.T, stream *bufio.Reader) string {
	t.Helper()
	for {
		line, err := stream.ReadString('\n')
		must(t, err)
		if strings.HasPrefix(line, "data: {") {
			return line
		}
	}
}

func TestSessionsBelongToOneDelegation(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	a, b := f.siblings()
	session := f.open(a)
	want(t, f.post(b, request("ping", ""), session...), "404 ")
	want(t, f.post(b, "", session...), "404 ")
	if f.saw("") != 1 {
		t.Fatalf("the server saw %q", f.seen)
	}
	want(t, f.post(a, request("ping", ""), session...), "200 ")
	for range 16 {
		f.open(a)
	}
	f.await("DELETE")
	want(t, f.post(a, request("ping", ""), session...), "404 ")
}

func TestAQuestionArrivesWhileTheStreamIsOpen(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	a, b := f.siblings()
	session, other := f.open(a), f.open(b)
	answered := make(chan struct{})
	f.stream("tools/call", func(r *http.Request, m *mcpwire.Message, send func(string)) {
		send("id: e1\r\ndata: {\"jsonrpc\":\"2.0\",\r\ndata: \"id\":5,\"method\":\"ping\"}")
		select {
		case <-answered:
			send(`data: {"jsonrpc":"2.0","result":{"done":true},"id":` + string(m.ID) + "}")
		case <-r.Context().Done():
		}
	})
	stream := bufio.NewReader(f.send(a, call("look", "{}"), session...).Body)
	want(t, nextData(t, stream), `"id":5`)

	const answer = `{"jsonrpc":"2.0","id":5,"result":{}}`
	want(t, f.post(b, answer, other...), "400 ")
	want(t, f.post(b, "", append(other, "Last-Event-ID", "e1")...), "400 ")
	want(t, f.post(a, answer, session...), "202 ")
	close(answered)
	want(t, nextData(t, stream), `"done":true`)

	// A resumed stream may bring a list that was asked for earlier.
	f.stream(http.MethodGet, func(_ *http.Request, _ *mcpwire.Message, send func(string)) {
		send(`data: {"jsonrpc":"2.0","id":2,"result":{"tools":[` + allTools + `]}}`)
	})
	want(t, f.post(a, "", append(session, "Last-Event-ID", "e1")...), "look", "!resources/read")
}

func TestTasksAndStatesBelongToOneDelegation(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	a, b := f.siblings()
	look := request("tools/call", `"name":"look",`+modern)

	f.answer("tools/call", `{"resultType":"input_required","requestState":"s1"}`)
	want(t, f.post(a, look), "s1")
	again := request("tools/call", `"name":"look","requestState":"s1",`+modern)
	want(t, f.post(b, again), "400 ", "no such requestState")
	want(t, f.post(a, again), "200 ")

	f.answer("tools/call", `{"resultType":"task","taskId":"t1","status":"working"}`)
	want(t, f.post(a, look), "t1")
	for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
		want(t, f.post(b, request(method, `"taskId":"t1",`+modern)), "no such task")
	}
	want(t, f.post(a, request("tasks/get", `"taskId":"t1",`+modern)), "200 ")

	f.answer("tools/call", `{"task":{"taskId":"t2","status":"working"}}`)
	f.answer("tasks/list", `{"tasks":[{"taskId":"t2"},{"taskId":"t3"}]}`)
	session := f.open(b)
	f.post(b, call("look", "{}"), session...)
	want(t, f.post(b, request("tasks/list", ""), session...), "t2", "!t3")

	f.Revoke("a")
	f.await("Mcp-Method:[tasks/cancel] Mcp-Name:[t1]")
	if f.saw("tasks/update") != 0 || f.saw(`"method":"tasks/cancel"`) != 1 {
		t.Errorf("the server saw %q", f.seen)
	}
}

func TestAStopCancelsWhatIsUnderWay(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	a, b := f.siblings()
	session := f.open(a)
	f.stream("tools/call", func(r *http.Request, _ *mcpwire.Message, send func(string)) {
		send(`data: {"jsonrpc":"2.0","method":"notifications/progress","params":{}}`)
		<-r.Context().Done()
	})
	stream := bufio.NewReader(f.send(a, call("look", "{}"), session...).Body)
	want(t, nextData(t, stream), "progress")

	f.Revoke("a")
	want(t, nextData(t, stream), `"id":1`, `"reason":"revoked"`)
	f.await("DELETE")
	if f.saw(`"requestId":1`) != 1 {
		t.Errorf("the server saw %q", f.seen)
	}
	want(t, f.post(a, request("ping", "")), "401 ", "revoked")
	want(t, f.post(b, request("ping", "")), "200 ")
}

func TestIDsOutsideASessionAreKeptApart(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	a, b := f.siblings()
	f.stream("subscriptions/listen", func(r *http.Request, m *mcpwire.Message, send func(string)) {
		send(`data: {"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"_meta":{"` +
			mcpwire.MetaSubscription + `":` + string(m.ID) + `}}}`)
		<-r.Context().Done()
	})
	stream := bufio.NewReader(f.send(a, request("subscriptions/listen", modern), "Accept", "text/event-stream").Body)
	want(t, nextData(t, stream), `subscriptionId":1}`)

	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1,` + modern + `}}`
	want(t, f.post(b, cancel), "202 ")
	want(t, f.post(a, cancel), "202 ")
	_, err := io.ReadAll(stream)
	if must(t, err); f.saw(`"id":1,`)+f.saw("cancelled") != 0 {
		t.Errorf("the server saw %q", f.seen)
	}
}

func TestEventIDsEndWithTheServersSession(t *testing.T) {
	f := newFixture(t, mcpguard.Config{})
	agent := f.Lead("lead", everything)
	session := f.open(agent)
	f.stream("ping", func(_ *http.Request, _ *mcpwire.Message, send func(string)) { send("id: 7\ndata:") })
	f.post(agent, request("ping", ""), session...)
	f.intercept(func(w http.ResponseWriter, _ *http.Request, m *mcpwire.Message) bool {
		restarted := f.saw(`"initialize"`) == 1 && m.Method != mcpwire.Initialize
		if restarted {
			w.WriteHeader(http.StatusNotFound)
		}
		return restarted
	})
	for range 2 {
		want(t, f.post(agent, "", append(session, mcpwire.HeaderLastEvent, "7")...), "400 ")
		want(t, f.post(agent, call("look", "{}"), session...), `"result":{}`)
	}
	if f.saw("Last-Event-Id") != 1 {
		t.Errorf("the server saw %q", f.seen)
	}
}
