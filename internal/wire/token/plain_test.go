package token

import (
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/jws"
)

// ownSpellings has a token with and without each optional member.
func ownSpellings(t testing.TB) (payloads []string) {
	for _, change := range []func(*Claims){
		func(*Claims) {},
		func(c *Claims) { c.Actor, c.Chain = nil, c.Chain[:1] },
		func(c *Claims) { c.Audience, c.Supervised = append(c.Audience, "https://mail.example"), true },
		func(c *Claims) { c.Details[0].Name, c.Details[0].Intent = "reader", "read the {report}]" },
	} {
		claims := goodClaims(t)
		change(&claims)
		payloads = append(payloads, string(encoded(t, claims)))
	}
	return payloads
}

func TestOwnTokensArePlain(t *testing.T) {
	for _, payload := range ownSpellings(t) {
		if got := (plainClaims{opener: testOpener()}); !got.ReadPlain(jws.NewPlain(payload)) {
			t.Errorf("the shortcut does not read %s", payload)
		}
	}
}

func FuzzPlainAgreesWithTheParser(f *testing.F) {
	own := ownSpellings(f)
	for _, payload := range own {
		f.Add(payload)
	}
	for _, change := range [][2]string{
		{`"ttl"`, `"name":"late","ttl"`}, {`"ttl"`, `"type":"other","ttl"`}, {`"ttl"`, `"tier":"write","ttl"`}, {`{}}]`, `{}},{"type":"x"}]`},
		{`{}}]`, `{"files/a":{"args":{"a":{"one_of":[{"b":1}]}}}}}]`}, {`"https://files.example"`, `[]`}, {`"https://files.example"`, `[""]`},
		{`"epoch":1`, `"epoch":1,"only_on":"mondays"`}, {`"epoch":1`, `"epoch":-1`}, {`"middle"}}`, `"middle"}`}, {`"middle"`, `"m\u0069ddle"`},
	} {
		if !strings.Contains(own[0], change[0]) {
			f.Fatalf("%s lacks %s", own[0], change[0])
		}
		f.Add(strings.Replace(own[0], change[0], change[1], 1))
	}
	o := testOpener()
	f.Fuzz(func(t *testing.T, payload string) {
		got, want := plainClaims{opener: o}, Claims{}
		if got.ReadPlain(jws.NewPlain(payload)) {
			if err := json.Unmarshal([]byte(payload), &want); err != nil {
				t.Fatal(err)
			}
			// The parser drops the space between a grant's members.
			if got.Details[0].Grant.Compact() != nil || want.Details[0].Grant.Compact() != nil {
				t.Fatal("the grant is not JSON")
			}
		}
		if !reflect.DeepEqual(got.Claims, want) {
			t.Errorf("got %+v; the parser says %+v", got.Claims, want)
		}
	})
}
