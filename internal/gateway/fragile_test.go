package gateway

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

func TestASessionIsEndedUnlessItsServerWouldDieOfIt(t *testing.T) {
	uuid := strings.Repeat("e5", 16)
	for _, c := range []struct {
		id, revision, release string
		deletes               int32
	}{
		{uuid, "2024-11-05", "1.8.1", 0},
		{uuid, "2025-03-26", "1.9.4", 0},
		{uuid, "2025-03-26", "1.10.0", 1},
		{uuid, "2025-06-18", "1.9.4", 1},
		{"session-1", "2025-03-26", "1.9.4", 1},
	} {
		var deletes atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				deletes.Add(1)
			}
			w.Header().Set(mcpwire.HeaderSession, c.id)
			fmt.Fprintf(w, `{"id":1,"result":{"protocolVersion":%q,"serverInfo":{"version":%q}}}`, c.revision, c.release)
		}))
		defer server.Close()
		_, err := DraftTools(t.Context(), Upstream{MCP: server.URL, Transport: server.Client().Transport.(*http.Transport)}, toolsfile.File{})
		if err != nil || deletes.Load() != c.deletes {
			t.Errorf("%+v: %d deletes, %v", c, deletes.Load(), err)
		}
	}
}
