package jws

import (
	"crypto/ed25519"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/testenv"
)

const limit = 4096

var (
	private = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	public  = private.Public().(ed25519.PublicKey)
)

type testClaims struct {
	Subject  string   `json:"sub"`
	Audience Audience `json:"aud,omitzero"`
	Expiry   Time     `json:"exp,omitzero"`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// signed signs any header and payload, however wrong.
func signed(header, payload string) string {
	text := encoding.EncodeToString([]byte(header)) + "." + encoding.EncodeToString([]byte(payload))
	return text + "." + encoding.EncodeToString(ed25519.Sign(private, []byte(text)))
}

func withClaims(payload string) string { return signed(`{"alg":"EdDSA"}`, payload) }

func open(compact string) (testClaims, error) {
	var claims testClaims
	parsed, err := Parse(compact, limit)
	if err == nil {
		err = parsed.Verify(public, &claims)
	}
	return claims, err
}

func TestRFC8037Vector(t *testing.T) {
	var vector struct {
		Input struct {
			Payload string          `json:"payload"`
			Key     jose.JSONWebKey `json:"key"`
		} `json:"input"`
		Output struct {
			Compact string `json:"compact"`
		} `json:"output"`
	}
	if err := json.Unmarshal(must(os.ReadFile(testenv.Vectors(t, "jose/rfc8037-jws.json"))), &vector); err != nil {
		t.Fatal(err)
	}
	key := vector.Input.Key.Key.(ed25519.PrivateKey)
	if got := NewSigner(key, Header{}).compact([]byte(vector.Input.Payload)); got != vector.Output.Compact {
		t.Errorf("signed as %s", got)
	}
	// The vector's payload is prose, so passing the signature check leads to that complaint.
	err := must(Parse(vector.Output.Compact, limit)).Verify(key.Public().(ed25519.PublicKey), &testClaims{})
	if err == nil || !strings.Contains(err.Error(), "not a JSON object") {
		t.Errorf("verified with %v", err)
	}
}

func TestAgreesWithGoJose(t *testing.T) {
	want := testClaims{Subject: "é", Audience: Audience{"a"}, Expiry: 7}
	header := Header{Type: "at+jwt", KeyID: "k", Key: public}
	ours := must(NewSigner(private, header).Sign(want))
	payload := must(must(jose.ParseSignedCompact(ours, []jose.SignatureAlgorithm{jose.EdDSA})).Verify(public))
	if string(payload) != `{"sub":"é","aud":"a","exp":7}` {
		t.Errorf("go-jose read %s", payload)
	}

	options := (&jose.SignerOptions{EmbedJWK: true}).WithType("at+jwt").WithHeader("kid", "k")
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, options))
	for _, compact := range []string{ours, must(must(signer.Sign(payload)).CompactSerialize())} {
		if got, err := open(compact); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v, %v", got, err)
		}
		if got := must(Parse(compact, limit)).Header; !reflect.DeepEqual(got, header) {
			t.Errorf("read the header as %+v", got)
		}
	}
}

func TestAccepts(t *testing.T) {
	for compact, want := range map[string]testClaims{
		signed(`{"alg":"Ed25519","other":1}`, ` {"sub":"a","other":1}`): {Subject: "a"},

		withClaims(`{"aud":["a","b"]}`):   {Audience: Audience{"a", "b"}},
		withClaims(`{"exp":1700000.999}`): {Expiry: 1700000},
		withClaims(`{"exp":1.7e9}`):       {Expiry: 1700000000},
		withClaims(`{"SUB":"a"}`):         {},
	} {
		if got, err := open(compact); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	good := withClaims(`{}`)
	last := len(good) - 1
	x := encoding.EncodeToString(public)
	withKey := func(members string) string { return signed(`{"alg":"EdDSA","jwk":{`+members+`}}`, `{}`) }
	for _, c := range []struct{ compact, cause string }{
		{"", "three parts"},
		{good + ".", "three parts"},
		{good + strings.Repeat("A", limit), "limit"},
		{good + "==", "signature is not canonical"},
		{good[:last] + string(good[last]+1), "signature is not canonical"},
		{good[:last] + "\n" + good[last:], "line break"},
		{" " + good, "header is not canonical"},
		{good[:strings.LastIndex(good, ".")+1], "does not match"},
		{signed(`null`, `{}`), "alg"},
		{signed(`[]`, `{}`), "header is malformed"},
		{signed(`{"alg":"none"}`, `{}`), `"none"`},
		{signed(`{"alg":"HS256"}`, `{}`), `"HS256"`},
		{signed(`{"alg":"eddsa"}`, `{}`), `"eddsa"`},
		{signed(`{"alg":"none","alg":"EdDSA"}`, `{}`), "duplicate"},
		{signed(`{"alg":"EdDSA","crit":["b64"],"b64":false}`, `{}`), "crit"},
		{signed(`{"alg":"EdDSA","crit":null}`, `{}`), "crit"},
		{withKey(`"kty":"OKP","crv":"Ed25519","x":"` + x + `","d":""`), "private"},
		{withKey(`"kty":"OKP","crv":"X25519","x":"` + x + `"`), "X25519"},
		{withKey(`"kty":"OKP","crv":"Ed25519","x":"AAAA"`), "32 bytes"},
		{withKey(`"kty":"OKP","crv":"Ed25519","x":"` + x + `\n"`), "32 bytes"},
		{withClaims(`null`), "not a JSON object"},
		{withClaims(`{}{}`), "malformed"},
		{withClaims(`{"other":1,"\u006fther":2}`), "duplicate"},
		{withClaims("{\"sub\":\"\xff\"}"), "UTF-8"},
		{withClaims(`{"sub":1}`), `"/sub" has the wrong JSON type`},
		{withClaims(`{"aud":null}`), "audience"},
		{withClaims(`{"aud":["a",null]}`), "audience"},
		{withClaims(`{"exp":"1"}`), "seconds"},
		{withClaims(`{"exp":null}`), "seconds"},
		{withClaims(`{"exp":1e300}`), "seconds"},
	} {
		if _, err := open(c.compact); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.60q: got %v, want %q", c.compact, err, c.cause)
		}
	}
}

func TestOnlyTheSignerVerifies(t *testing.T) {
	parsed := must(Parse(withClaims(`{"sub":"a"}`), limit))
	other, _, _ := ed25519.GenerateKey(nil)
	for _, key := range []ed25519.PublicKey{other, nil, public[:31]} {
		var claims testClaims
		if err := parsed.Verify(key, &claims); !errors.Is(err, ErrSignature) || claims.Subject != "" {
			t.Errorf("key %x: got %+v, %v", key, claims, err)
		}
	}
	if _, err := NewSigner(nil, Header{}).Sign(testClaims{}); err == nil {
		t.Error("signed without a key")
	}
}

func TestHasType(t *testing.T) {
	for typ, want := range map[string]bool{
		"consent+jwt": true, "CONSENT+JWT": true, "Application/consent+jwt": true,
		"": false, "jwt": false, "text/consent+jwt": false, "con\u017fent+jwt": false,
	} {
		if got := (Unverified{Header: Header{Type: typ}}).HasType("consent+jwt"); got != want {
			t.Errorf("%q: got %v", typ, got)
		}
	}
}

// FuzzParse holds that no change to a signed text leaves it valid.
func FuzzParse(f *testing.F) {
	good := must(NewSigner(private, Header{Type: "t", Key: public}).Sign(testClaims{Audience: Audience{"a", "b"}, Expiry: 1}))
	for _, seed := range []string{good, good + "\n", good + "=", ".."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, compact string) {
		if _, err := open(compact); (err == nil) != (compact == good) {
			t.Fatalf("%q: %v", compact, err)
		}
	})
}

// FuzzSigned reaches the JSON behind a good signature.
func FuzzSigned(f *testing.F) {
	f.Add(`{"alg":"EdDSA","typ":"t"}`, `{"sub":"a","aud":["a","b"],"exp":1.5}`)
	f.Add(string(must(Header{Key: public}.marshal())), `{"aud":"a"}`)
	f.Fuzz(func(t *testing.T, header, payload string) {
		claims, err := open(signed(header, payload))
		if err != nil {
			return
		}
		again, err := open(withClaims(string(must(json.Marshal(claims)))))
		if err != nil || !reflect.DeepEqual(again, claims) {
			t.Fatalf("%+v came back as %+v, %v", claims, again, err)
		}
	})
}

func TestNestingIsRefusedBeforeAnythingIsDecoded(t *testing.T) {
	deep := strings.Repeat(`{"act":`, 1000) + "{}" + strings.Repeat("}", 1000)
	for _, compact := range []string{withClaims(deep), signed(`{"alg":"EdDSA","x":`+deep+`}`, `{}`)} {
		if _, err := Parse(compact, len(compact)); err == nil || !strings.Contains(err.Error(), "nested more than 64") {
			t.Errorf("got %v", err)
		}
	}
}
