package connect

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func TestInputEndsWhileTheHandshakeHangs(t *testing.T) {
	t.Parallel()
	authority := mandattest.New(t)
	silent := authority.Tool("srv", func(*verify.Verifier) http.Handler {
		return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		})
	})
	proxy, err := New(Config{URL: silent, Agent: authority.Lead("lead", "tools: {srv/*: {}}")})
	if err != nil {
		t.Fatal(err)
	}
	proxy.lastAnswers = time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	input := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/list"}
`
	if err := proxy.ServeStdio(ctx, strings.NewReader(input), io.Discard); err != nil || ctx.Err() != nil {
		t.Errorf("it ended in %v, and its context in %v", err, ctx.Err())
	}
}

func TestAGatewayThatNeverComesIsNamed(t *testing.T) {
	t.Parallel()
	authority, url := mandattest.New(t), "http://"+testenv.FreeAddr(t)
	authority.AddVerifier("srv", url)
	var out, log strings.Builder
	proxy, err := New(Config{URL: url, Agent: authority.Lead("lead", "tools: {srv/*: {}}"), Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	proxy.startedBy = time.Now().Add(startPause)
	err = proxy.ServeStdio(t.Context(), strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`), &out)
	if want := "no gateway is listening for " + url; err != nil || !strings.Contains(out.String(), want) || !strings.Contains(log.String(), want) {
		t.Errorf("got %v, the answer %s and the log %s", err, &out, &log)
	}
}
