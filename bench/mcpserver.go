package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

const (
	// mcpTools and the size of each are about those of the official filesystem server.
	mcpTools  = 14
	mcpSchema = `{"type":"object","required":["path"],"properties":{"path":{"type":"string"},
		"head":{"type":"number","description":"If given, only so many lines from the start of the file"},
		"tail":{"type":"number","description":"If given, only so many lines from the end of the file"}}}`
	mcpLine = "Orders rose by four in a hundred this quarter. "
)

// mcpServer is made with the official SDK. Each tool answers with 470 bytes of text.
func mcpServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, nil)
	for i := range mcpTools {
		tool := &mcp.Tool{
			Name: fmt.Sprint("tool_", i), Description: strings.Repeat("Read a file as text, whole or in part. ", 10),
			InputSchema: jsontext.Value(mcpSchema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
		}
		if i == 0 {
			tool.Name = filesCall.Tool
		}
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat(mcpLine, 10)}}}, nil
		})
	}
	return server
}

// mcpUpstream returns the server's Streamable HTTP endpoint.
func (r *run) mcpUpstream() string {
	one := mcpServer()
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return one }, nil))
	r.cleanup(server.Close)
	return server.URL + "/mcp"
}

// session sends what a host sends in revision 2025-11-25, but opens no stream with GET.
type session struct {
	agent   *agent
	url, id string
	calls   atomic.Int64
}

func (a *agent) openSession(url string) *session {
	s := &session{agent: a, url: url}
	hello := `{"jsonrpc":"2.0","id":0,"method":"initialize","params":` + string(mcpwire.Hello().Value()) + `}`
	s.id = s.post(hello, "serverInfo").Get(mcpwire.HeaderSession)
	s.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`, "")
	return s
}

func (s *session) callTool() {
	s.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{"progressToken":%[1]d}}}`,
		s.calls.Add(1), filesCall.Tool, filesArgs), mcpLine)
}

// post sends a message whose answer must hold some text.
func (s *session) post(message, wanted string) http.Header {
	req := s.agent.request(s.url, message)
	req.Header.Set("Accept", "application/json, text/event-stream")
	if s.id != "" {
		req.Header.Set(mcpwire.HeaderSession, s.id)
		req.Header.Set(mcpwire.HeaderVersion, mcpwire.SessionRevision)
	}
	resp, err := client.Transport.RoundTrip(req)
	ok(err)
	defer resp.Body.Close()
	if body := string(must(io.ReadAll(resp.Body))); resp.StatusCode > http.StatusAccepted || !strings.Contains(body, wanted) {
		ok(fmt.Errorf("%s answered %s: %s", s.url, resp.Status, body))
	}
	return resp.Header
}
