package mcpsdk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/internal/gateway/mcpstdio"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// TestMain is also the server, on the official SDK.
func TestMain(m *testing.M) {
	if os.Getenv("BE_SERVER") == "" {
		m.Run()
		return
	}
	if quirk := os.Getenv("QUIRK"); quirk != "" {
		serveQuirkOnStdio(quirk)
		return
	}
	fmt.Println("a banner that is not JSON")
	var cancelled atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	for name, work := range map[string]func(context.Context, *mcp.CallToolRequest) any{
		"pid":       func(context.Context, *mcp.CallToolRequest) any { return os.Getpid() },
		"cancelled": func(context.Context, *mcp.CallToolRequest) any { return cancelled.Load() },
		"crash":     func(context.Context, *mcp.CallToolRequest) any { os.Exit(3); return nil },
		"flood": func(ctx context.Context, _ *mcp.CallToolRequest) any {
			fmt.Print(strings.Repeat("x", mcpwire.MaxMessage+1<<16)) // and no end of line
			return <-ctx.Done()
		},
		"hang": func(ctx context.Context, req *mcp.CallToolRequest) any {
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken()})
			<-ctx.Done()
			return cancelled.Add(1)
		},
	} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(work(ctx, req))}}}, nil, nil
		})
	}
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func newPool(t *testing.T, maxProcesses int) *mcpstdio.Pool {
	t.Parallel()
	pool := mcpstdio.New(mcpstdio.Config{
		Command: os.Args[:1], Env: []string{"BE_SERVER=1"}, MaxProcesses: maxProcesses, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(pool.Close)
	return pool
}

func toolCall(tool, owner string) mcpwire.Request {
	meta := mcpwire.Object{"progressToken": mcpwire.JSON(tool)}
	if owner != "" {
		meta[mcpwire.MetaVersion], meta[mcpwire.MetaCapabilities] = mcpwire.JSON(mcpwire.StatelessRevision), []byte("{}")
	}
	m := mcpwire.NewRequest(mcpwire.CallTool, mcpwire.Object{"name": mcpwire.JSON(tool), "_meta": meta.Value()})
	return mcpwire.Request{Header: http.Header{}, Owner: owner}.WithMessage(m)
}

// ask calls a tool in a session, or statelessly as an owner.
func ask(t *testing.T, server mcpwire.Server, tool, owner string) string {
	t.Helper()
	reply, err := mcpwire.Ask(t.Context(), server, toolCall(tool, owner))
	if err != nil || reply.Message.Result == nil {
		t.Fatalf("%s: %v, %+v", tool, err, reply)
	}
	content, _ := mcpwire.ParseObject(reply.Message.Result.List("content")[0])
	return content.Text("text")
}

func TestEachSessionAndOwnerHasAProcess(t *testing.T) {
	pool := newPool(t, 4)
	one, two := mcpwire.NewSession(pool, mcpwire.Hello()), mcpwire.NewSession(pool, mcpwire.Hello())
	pids := map[string]int{}
	for range 2 {
		for _, pid := range []string{ask(t, one, "pid", ""), ask(t, two, "pid", ""), ask(t, pool, "pid", "a"), ask(t, pool, "pid", "b")} {
			pids[pid]++
		}
	}
	if len(pids) != 4 {
		t.Errorf("calls by process: %v", pids)
	}
	if pool.Forget("a"); pids[ask(t, pool, "pid", "a")] != 0 {
		t.Error("a forgotten owner kept its process")
	}
}

func TestACrashFailsOneCall(t *testing.T) {
	session := mcpwire.NewSession(newPool(t, 1), mcpwire.Hello())
	for tool, cause := range map[string]string{"crash": "exited with code 3", "flood": "over the limit"} {
		before := ask(t, session, "pid", "")
		if _, err := mcpwire.Ask(t.Context(), session, toolCall(tool, "")); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", tool, err)
		}
		if ask(t, session, "pid", "") == before {
			t.Errorf("after %s, the same process answers", tool)
		}
	}
}

func TestProcessesAreBoundedAndLeftCallsCancelled(t *testing.T) {
	pool := newPool(t, 1)
	reply, err := pool.Send(t.Context(), toolCall("hang", "a"))
	if err != nil {
		t.Fatal(err)
	}
	if e, err := reply.Next(); err != nil || e.Message.Params.Text("progressToken") != "hang" {
		t.Fatalf("got %+v, %v", e, err)
	}
	_, err = pool.Send(t.Context(), toolCall("pid", "b"))
	if refusal, ok := errors.AsType[*mcpwire.Error](err); !ok || refusal.Status != http.StatusTooManyRequests {
		t.Errorf("with the one process busy: %v", err)
	}
	reply.Close()
	testenv.Eventually(t, "the cancellation", func() bool { return ask(t, pool, "cancelled", "a") == "1" })
	if ask(t, pool, "cancelled", "b") != "0" {
		t.Error("an idle process was passed on to another owner")
	}
}

func TestOneLeadCannotHoldEveryProcess(t *testing.T) {
	pool := newPool(t, 2)
	listen := func(lead string) error {
		get := mcpwire.Request{Verb: http.MethodGet, Header: http.Header{}, Lead: lead}
		reply, err := mcpwire.NewSession(pool, mcpwire.Hello()).Send(t.Context(), get)
		if err == nil {
			t.Cleanup(reply.Close)
		}
		return err
	}
	if err := errors.Join(listen("greedy"), listen("greedy")); err != nil {
		t.Fatal(err)
	}
	before := ask(t, pool, "pid", "other")
	if listen("greedy") == nil || ask(t, pool, "pid", "other") != before {
		t.Error("a lead took the idle process of one that holds no more")
	}
}
