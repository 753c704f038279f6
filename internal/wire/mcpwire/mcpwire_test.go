package mcpwire

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
)

// FuzzParseStrict holds an accepted message against a parser that ignores letter case.
func FuzzParseStrict(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":1e400}}}`,
		"{\"jsonrpc\":\"2.0\",\r\n\"id\":\"\\u0061\",\"method\":\"tools\\/call\",\"params\":{\"n\\u0061me\":\"a\"}}",
		`{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call"}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"Name":"a"}}`,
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
