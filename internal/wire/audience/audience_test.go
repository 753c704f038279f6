package audience

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/wire/dpop"
)

var spellings = map[string]string{
	"https://a.example":             "https://a.example",
	"HTTPS://A.example:443/":        "https://a.example",
	"http://[::1]:8080/x/../%7eb//": "http://[::1]:8080/~b",
	"files":                         "",
	"ftp://a.example":               "",
	"https://":                      "",
	"https://u@a.example":           "",
	"https://a.example/?":           "",
	"https://a.example/#":           "",
	"https://a.example/" + strings.Repeat("x", maxBytes): "",
}

func TestParse(t *testing.T) {
	for text, want := range spellings {
		if got, err := Parse(text); got.String() != want || (err != nil) != (want == "") {
			t.Errorf("%.40q: got %q, %v", text, got, err)
		}
	}
}

func TestCovers(t *testing.T) {
	a, _ := Parse("https://a.example/svc")
	for url, want := range map[string]bool{
		"https://a.example/svc": true, "https://a.example/svc/": true, "https://a.example/svc/x": true,
		"https://a.example/svcx": false, "https://a.example/": false, "http://a.example/svc": false,
		"https://a.example.org/svc": false, "https://a.example:8443/svc": false,
	} {
		if a.Covers(url) != want {
			t.Errorf("%s: want %v", url, want)
		}
	}
}

func TestPublic(t *testing.T) {
	a, _ := Parse("https://a.example/team/svc")
	for arrives, want := range map[string]string{
		"/team/svc/x?q=1":            "/team/svc/x",
		"/x":                         "/team/svc/x",
		"/svc":                       "/team/svc",
		"/a%2Fb":                     "/team/svc/a%2Fb",
		"http://internal.example/x/": "/team/svc/x/",
	} {
		if got := a.Public(httptest.NewRequest(http.MethodGet, arrives, nil)); got != "https://a.example"+want {
			t.Errorf("%s: got %s", arrives, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text, "/../x")
	}
	f.Fuzz(func(t *testing.T, text, path string) {
		a, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(a.String()); again != a || !a.Covers(a.String()) {
			t.Errorf("%q became %q, and then %q, %v", text, a, again, err)
		}
		public := a.String() + "/" + path
		if normal, err := dpop.Normalize(public); err == nil && a.Covers(normal) == a.Escapes(public) {
			t.Errorf("%q: Escapes disagrees with Covers", public)
		}
	})
}
