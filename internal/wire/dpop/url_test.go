package dpop

import (
	"strings"
	"testing"
)

var normalForms = map[string]string{
	"HTTP://Example.COM":             "http://example.com/",
	"http://a:80/":                   "http://a/",
	"https://a:443?q#f":              "https://a/",
	"https://a:/":                    "https://a/",
	"https://a:80/":                  "https://a:80/",
	"http://[::A]:80/x":              "http://[::a]/x",
	"http://[::1]:8080/x#%zz":        "http://[::1]:8080/x",
	"http://a/mcp/":                  "http://a/mcp/",
	"http://a//b//":                  "http://a//b//",
	"http://a/b/c/./../../g":         "http://a/g",
	"http://a/b/..":                  "http://a/",
	"http://a/b/.":                   "http://a/b/",
	"http://a/../../g":               "http://a/g",
	"http://a/b/%2e%2E/g":            "http://a/g",
	"http://a/b../..c":               "http://a/b../..c",
	"http://a/%7euser/%41":           "http://a/~user/A",
	"http://a/b%2fc":                 "http://a/b%2Fc",
	"http://a/b%2fc|d e":             "http://a/b%2Fc%7Cd%20e",
	"http://a/%252F":                 "http://a/%252F",
	"http://a/é/%c3%a9":              "http://a/%C3%A9/%C3%A9",
	"http://a/b:c@d;e=f,(g)*!'/%3a+": "http://a/b:c@d;e=f,(g)*!'/%3A+",
}

func TestNormalize(t *testing.T) {
	for url, want := range normalForms {
		if got, err := Normalize(url); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", url, got, err, want)
		}
	}
	for url, cause := range map[string]string{
		"":                        "http://",
		"ftp://a/":                "http://",
		"http:a":                  "no host",
		"http://:80/":             "no host",
		"http://user:secret@a/":   "user name",
		"http://user:secret@a/%z": "malformed",
		"http://a/\n":             "malformed",
	} {
		if _, err := Normalize(url); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", url, err, cause)
		}
	}
}

func FuzzNormalize(f *testing.F) {
	for url := range normalForms {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, url string) {
		normal, err := Normalize(url)
		if err != nil {
			return
		}
		if again, err := Normalize(normal); err != nil || again != normal {
			t.Fatalf("%q became %q, and then %q, %v", url, normal, again, err)
		}
	})
}
