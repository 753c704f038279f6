package grant

import (
	"errors"
	"path"
	"strings"
	"testing"
)

func request(t testing.TB, text string) Request {
	t.Helper()
	r, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return r
}

func ceiling(t testing.TB, text string) Grant {
	t.Helper()
	g, err := request(t, text).Ceiling()
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return g
}

func marshal(t testing.TB, v interface{ MarshalJSON() ([]byte, error) }) string {
	t.Helper()
	data, err := v.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// refusal returns the field of an error that wraps kind, and "" for nil.
func refusal(t testing.TB, err, kind error) string {
	t.Helper()
	if err == nil {
		return ""
	}
	e, ok := errors.AsType[*Error](err)
	if !ok || !errors.Is(err, kind) || e.Field == "" {
		t.Fatalf("got %#v, want an *Error with a field that wraps %q", err, kind)
	}
	return e.Field
}

// withRule is a grant of the tool v/t, whose one argument x has these keywords.
func withRule(keywords string) string { return "tools: {v/t: {args: {x: {" + keywords + "}}}}" }

func callWith(json string) Call { return Call{Tool: "v/t", Args: []byte(`{"x":` + json + `}`)} }

func jsonString(text string) string { return string(appendString(nil, text)) }

// fakeResolve resolves paths as a kernel would, from /w/app and with these links.
func fakeResolve(name string) (string, error) {
	links := map[string]string{"/w/app/out": "/etc/ssl", "/w/app/deep": "/w/app/a/b/c", "/w/app/notes": "/w/app/.env", "/alias": "/w/app"}
	at := "/w/app"
	if strings.HasPrefix(name, "/") {
		at = "/"
	}
	for segment := range strings.SplitSeq(name, "/") {
		if at = path.Join(at, segment); links[at] != "" {
			at = links[at]
		}
		if at == "/w/app/loop" {
			return "", errors.New("too many links in " + name)
		}
	}
	return at, nil
}
