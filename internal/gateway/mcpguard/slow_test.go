package mcpguard

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// slowToStart is a server that takes this long over each handshake.
type slowToStart time.Duration

func (s slowToStart) Send(ctx context.Context, req mcpwire.Request) (*mcpwire.Reply, error) {
	if req.Message.Method == mcpwire.Initialize {
		select {
		case <-time.After(time.Duration(s)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return &mcpwire.Reply{Status: http.StatusOK, Message: mcpwire.NewResult(req.Message.ID, mcpwire.Object{"tools": []byte(`[{"name":"look"}]`)})}, nil
}

func TestADraftWaitsAsLongAsItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for timeout, notes := range map[time.Duration]int{5 * time.Minute: 1, 30 * time.Minute: 0} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			o, err := AskOffer(ctx, slowToStart(65*time.Second))
			if cancel(); err != nil || len(o.Tools) != 1 || strings.Count(strings.Join(o.Notes, ""), "too slow to be asked twice") != notes {
				t.Errorf("in %v: %s, %q, %v", timeout, o.Tools, o.Notes, err)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := AskOffer(ctx, slowToStart(time.Hour)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("past the deadline: %v", err)
		}
	})
}

func TestARunningGuardWaitsForASlowStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		g := &Guard{config: Config{Server: slowToStart(65 * time.Second), Log: slog.New(slog.NewTextHandler(&log, nil))}}
		g.SetTools(map[string]toolsfile.Tool{"look": {}, "lok": {}})
		if g.Survey(t.Context()); strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "tool=lok") {
			t.Errorf("the log has %s", &log)
		}
	})
}
