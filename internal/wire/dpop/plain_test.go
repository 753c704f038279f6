package dpop

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/jws"
)

func TestOwnProofsArePlain(t *testing.T) {
	for _, own := range []claims{{ID: "1", Method: "GET", URL: request.URL, IssuedAt: 1}, {TokenHash: "a"}, {BodyHash: "b"}} {
		var got claims
		if !got.ReadPlain(jws.NewPlain(string(must(json.Marshal(own))))) || got != own {
			t.Errorf("read %+v as %+v", own, got)
		}
	}
}

func FuzzPlainAgreesWithTheParser(f *testing.F) {
	const own = `{"jti":"id","htm":"GET","htu":"https://a.example/","iat":17,"ath":"a","bh":"b"}`
	for _, change := range [][2]string{
		{"", ""}, {"id", `\u0069d`}, {"id", `\`}, {"id", "\n"}, {"id", "\xff"}, {"17", "017"}, {"17", "17.5"}, {"17", "1e9"}, {"17", ""},
		{"17", "281474976710657"}, {"17", "18446744073709551633"}, {"bh", "ath"}, {"}", "}}"}, {"}", `,"jti":"again"}`}, {`"b"}`, `"}`},
	} {
		f.Add(strings.Replace(own, change[0], change[1], 1))
	}
	f.Fuzz(func(t *testing.T, payload string) {
		var got, want claims
		if got.ReadPlain(jws.NewPlain(payload)) {
			if err := json.Unmarshal([]byte(payload), &want); err != nil {
				t.Fatal(err)
			}
		}
		if got != want {
			t.Errorf("got %+v; the parser says %+v", got, want)
		}
	})
}
