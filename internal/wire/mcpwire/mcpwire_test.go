package mcpwire

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/text/strictjson"
)

// FuzzParseStrict holds an accepted message against a parser that ignores letter case.
func FuzzParseStrict(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":1e400}}}`,
		"{\"jsonrpc\":\"2.0\",\r\n\"id\":\"\\u0061\",\"method\":\"tools\\/call\",\"params\":{\"n\\u0061me\":\"a\"}}",
		`{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call"}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"Name":"a"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"env":{"A":1,"a":2}}}}`,
		`{"jsonrpc":"2.0","id":1,"result":{}}`, `[]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := ParseStrict(data)
		if err != nil || m.Params.CheckSpelling("name", "arguments") != nil {
			return
		}
		for _, line := range [][]byte{m.Bytes(), m.With("id", NewID()).Bytes()} {
			var other struct {
				Method string
				Params struct{ Name, Arguments stdjson.RawMessage }
			}
			err := stdjson.Unmarshal(line, &other)
			flat := strings.NewReplacer("\n", " ", "\r", " ").Replace(string(m.Params["arguments"]))
			if err != nil || other.Method != m.Method || Text([]byte(other.Params.Name)) != m.Params.Text("name") ||
				string(other.Params.Arguments) != flat || bytes.ContainsAny(line, "\r\n") {
				t.Fatalf("%q is forwarded as %q, and read as %+v, %v", data, line, other, err)
			}
		}
	})
}

func TestLinesGoOnAfterOneThatIsTooLong(t *testing.T) {
	lines := NewLines(strings.NewReader("\uFEFFa\r\n" + strings.Repeat("x", MaxMessage+1<<16) + "\nb"))
	for _, want := range []struct {
		line string
		err  error
	}{{"a", nil}, {"", ErrTooLarge}, {"b", nil}, {"", io.EOF}} {
		if line, err := lines.Next(); string(line) != want.line || !errors.Is(err, want.err) {
			t.Fatalf("got %.20q, %v; want %+v", line, err, want)
		}
	}
}

func TestMirroredHeadersCarryAnyText(t *testing.T) {
	tool, _ := ParseObject([]byte(`{"inputSchema":{"properties":{"to":{"properties":{"city":{"x-mcp-header":"City"}}}}}}`))
	for _, city := range []string{"Oslo", "世界", " padded ", "a\r\nb", "=?base64?x?="} {
		m := NewRequest(CallTool, Object{
			"name": JSON(city), "arguments": JSON(map[string]any{"to": map[string]string{"city": city}}),
			"_meta": Object{MetaVersion: JSON(StatelessRevision)}.Value(),
		})
		header := http.Header{}
		Mirror(header, m, tool)
		if sent := header.Get("Mcp-Param-City"); CheckMirror(header, m, tool) != nil || (sent == city) != (city == "Oslo") {
			t.Errorf("%q is sent as %v", city, header)
		}
		if header.Set("Mcp-Param-City", "Bern"); CheckMirror(header, m, tool) == nil {
			t.Errorf("Bern passed for %q", city)
		}
	}
}

func TestWideMessagesAreRefused(t *testing.T) {
	var members strings.Builder
	for i := range strictjson.MaxMembers {
		fmt.Fprintf(&members, `"%d":1,`, i)
	}
	wide := "{" + members.String() + `"name":"a"}`
	for _, text := range []string{wide, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + wide + "}"} {
		if _, err := ParseStrict([]byte(text)); err == nil || !strings.Contains(err.Error(), "members") {
			t.Errorf("a client's message: %v", err)
		}
	}
	if _, err := Parse([]byte(`{"jsonrpc":"2.0","id":1,"result":` + wide + "}")); !errors.Is(err, strictjson.ErrTooWide) {
		t.Errorf("a server's message: %v", err)
	}
}

// FuzzEvents checks that what is read of a server's stream is written as the same events.
func FuzzEvents(f *testing.F) {
	f.Add("id: 1\r\nretry: 5\r\ndata: {\"id\":1,\r\ndata: \"result\":{}}\r\n\r\n: alive\n\nid: a\rb\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		for lines := NewLines(strings.NewReader(stream)); ; {
			e, err := lines.event()
			if err != nil {
				return
			}
			var written bytes.Buffer
			_ = e.write(&written)
			text := written.String()
			again, err := NewLines(&written).event()
			if err != nil || again.ID != e.ID || (again.Message == nil) != (e.Message == nil) || strings.Contains(text, "\r") || strings.Count(text, "\n\n") != 1 {
				t.Fatalf("%+v is written as %q, and read as %+v, %v", e, text, again, err)
			}
		}
	})
}
