package provider

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func unsigned(header, claims string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(header)) + "." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".AAAA"
}

var deep = strings.Repeat("[", 1000) + strings.Repeat("]", 1000)

func TestADeepTokenIsRefusedFirst(t *testing.T) {
	for _, compact := range []string{unsigned(`{"alg":"RS256","x":`+deep+`}`, `{"iss":"a"}`), unsigned(`{"alg":"RS256"}`, `{"iss":"a","x":`+deep+`}`)} {
		_, err := new(Set).User(t.Context(), Lead{}, compact)
		if IssuerInsecure(compact) != "" || err == nil || !strings.Contains(err.Error(), "nested more than 64") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAProvidersAnswerIsBounded(t *testing.T) {
	for body, want := range map[string]string{strings.Repeat(" ", 2*maxDocumentBytes): "larger than", deep: "nested more than 64"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		fetcher, _ := newClient()
		if _, err := fetcher.Get(server.URL); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
		server.Close()
	}
}

func FuzzIssuer(f *testing.F) {
	f.Add(`{"alg":"ES256","kid":"a","jwk":{"kty":"EC","crv":"P-256","x":"AA","y":"AA"},"x5c":["AA=="],"crit":["b64"]}`, `{"iss":"a"}`)
	f.Fuzz(func(_ *testing.T, header, claims string) { IssuerInsecure(unsigned(header, claims)) })
}

func TestOnlyALocalProviderLeadsToPlainHTTP(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     bool
	}{
		{"https://login.example", "https://keys.example", true},
		{"http://localhost:1", "http://127.0.0.1:2", true},
		{"https://login.example", "http://login.example", false},
		{"https://login.example", "http://127.0.0.1:2", false},
		{"http://localhost:1", "http://keys.example", false},
		{"https://login.example", "", false},
	} {
		if mayLead(c.from, c.to) != c.want {
			t.Errorf("from %s to %s: want %v", c.from, c.to, c.want)
		}
	}
}

func TestOnlyChosenProvidersGroupsApprove(t *testing.T) {
	var configs []Config
	for _, name := range []string{"pods", "corp", "partner", "sister"} {
		configs = append(configs, Config{Name: name, Issuer: "https://" + name + ".example", Audience: "mandat", ClientID: "mandat"})
	}
	configs[0].ClientID, configs[3].GroupApprovers = "", true
	s, err := NewSet(configs, Options{Now: time.Now})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]int{"pods": 0, "corp": 1, "partner": 0, "sister": 1} {
		if got := s.ApproverGroups(&Identity{Provider: name, Groups: []string{"finance"}}); len(got) != want {
			t.Errorf("at %s these groups approve: %q", name, got)
		}
	}
}
