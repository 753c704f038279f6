package token

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/jws"
)

const testIssuer = "https://mandat.example"

var (
	testNow              = time.Unix(1_800_000_000, 0)
	issuerKey, holderKey = did.NewKey(), did.NewKey()
)

// goodClaims is the chain lead → middle → holder.
func goodClaims(t testing.TB) Claims {
	ends := jws.At(testNow.Add(time.Hour))
	d := Delegation{Generation: 1, Subject: "lead", Holder: holderKey.DID(), Chain: Chain{
		{ID: "1", Agent: "lead", Ends: ends, Epoch: 1, Scope: new("read write")},
		{ID: "2", Agent: "middle", Ends: ends, Epoch: 2, Scope: new("read")},
		{ID: "3", Agent: holderKey.DID().String(), Ends: ends, Epoch: 2},
	}}
	err := d.Grant.UnmarshalJSON([]byte(`{"audience":["files"],"scope":["read"],"tools":{},"tier":"read","depth":0,"ttl":3600}`))
	claims, claimsErr := d.Claims(testIssuer, []string{"https://files.example"}, testNow)
	if err := errors.Join(err, claimsErr); err != nil {
		t.Fatal(err)
	}
	return claims
}

// signRaw signs any bytes, which a jws.Signer would not.
func signRaw(key did.Key, typ string, payload []byte) string {
	encode := base64.RawURLEncoding.EncodeToString
	text := encode([]byte(`{"alg":"EdDSA","typ":"`+typ+`"}`)) + "." + encode(payload)
	return text + "." + encode(ed25519.Sign(key.PrivateKey(), []byte(text)))
}

func encoded(t testing.TB, claims any) []byte {
	payload, err := json.Marshal(claims)
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func testOpener() *Opener {
	return NewOpener(testIssuer, func(context.Context, string) (ed25519.PublicKey, error) { return issuerKey.DID().PublicKey(), nil })
}

func TestOpen(t *testing.T) {
	o, payload := testOpener(), encoded(t, goodClaims(t))
	extended := append([]byte(`{"from_a_later_release":1,`), payload[1:]...)
	for _, signed := range []string{signRaw(issuerKey, Type, payload), signRaw(issuerKey, Type, extended)} {
		if got, err := o.Open(t.Context(), signed, testNow); err != nil || got.Holder != holderKey.DID() || got.ID() != "3" {
			t.Fatalf("got %+v, %v", got, err)
		}
		if _, err := o.Open(t.Context(), signed, testNow.Add(Lifetime)); !errors.Is(err, ErrExpired) {
			t.Errorf("a remembered token at its end: %v", err)
		}
	}
	for _, signed := range []string{signRaw(holderKey, Type, payload), signRaw(issuerKey, "mandat-lease+jwt", payload)} {
		if got, _ := o.Open(t.Context(), signed, testNow); got != nil {
			t.Error("opened a token of another key or type")
		}
	}
}

func TestTamperedChainsUnderTheRightKey(t *testing.T) {
	inGrant := func(old, replacement string) func(*Claims) {
		return func(c *Claims) {
			c.Details[0].Grant = []byte(strings.Replace(string(c.Details[0].Grant), old, replacement, 1))
		}
	}
	for _, c := range []struct {
		want   string
		tamper func(*Claims)
	}{
		{"issuer", func(c *Claims) { c.Issuer += "/" }},
		{"no subject", func(c *Claims) { c.Subject = "" }},
		{"0 links", func(c *Claims) { c.Chain = nil }},
		{"18 links", func(c *Claims) { c.Chain = append(c.Chain, make(Chain, 15)...) }},
		{"lacks its id", func(c *Claims) { c.Chain[1].ID = "" }},
		{"outlives", func(c *Claims) { c.Chain[2].Ends++ }},
		{"older", func(c *Claims) { c.Chain[2].Epoch-- }},
		{"wider scope", func(c *Claims) { c.Chain[2].Scope = new("write") }},
		{"wider scope", func(c *Claims) { c.Chain[0].Scope = nil }},
		{"does not know", func(c *Claims) { c.Chain[1].Unknown = []byte(`{"only_on":"mondays"}`) }},
		{"wider than its last link", func(c *Claims) { c.Scope = "read write" }},
		{"wider than its last link", func(c *Claims) { c.Expires = c.Chain[2].Ends + 1 }},
		{"different agents", func(c *Claims) { c.Chain = Chain{c.Chain[0], c.Chain[2]} }},
		{"different agents", func(c *Claims) { c.Actor.Actor = nil }},
		{"different agents", func(c *Claims) { c.Subject = "someone else" }},
		{"different keys", func(c *Claims) { c.Confirmation.Thumbprint = issuerKey.DID().Thumbprint() }},
		{"different keys", func(c *Claims) {
			c.ClientID, c.Confirmation.Thumbprint = issuerKey.DID().String(), issuerKey.DID().Thumbprint()
		}},
		{"one entry", func(c *Claims) { c.Details = append(c.Details, c.Details[0]) }},
		{"token lacks", inGrant(`["read"]`, `["read","write"]`)},
		{"only_on", inGrant(`{`, `{"only_on":"mondays",`)},
		{"supervis", inGrant(`{`, `{"budget":{"calls":1},`)},
	} {
		claims := goodClaims(t)
		c.tamper(&claims)
		got, err := testOpener().Open(t.Context(), signRaw(issuerKey, Type, encoded(t, claims)), testNow)
		if got != nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want a refusal with %q", err, c.want)
		}
	}
}

// The fuzzers sign their input, so that it gets past the signature.

func FuzzOpen(f *testing.F) {
	f.Add(encoded(f, goodClaims(f)))
	f.Add([]byte(`{"iss":"` + testIssuer + `","sub":"s","chain":[null],"authorization_details":[null],"act":{"act":{}}}`))
	o := testOpener()
	f.Fuzz(func(t *testing.T, payload []byte) {
		signed := signRaw(issuerKey, Type, payload)
		_, peekErr := PeekInsecure(signed)
		got, err := o.Open(t.Context(), signed, testNow)
		if err != nil {
			return
		}
		for _, link := range got.Chain {
			if link.Ends.Time().Before(got.Expires) || (link.Scope != nil && !within(strings.Join(got.Grant.Scope(), " "), *link.Scope)) {
				t.Errorf("the token is wider than %+v", link)
			}
		}
		if peekErr != nil || got.Holder.String() != got.Chain.Last().Agent {
			t.Errorf("opened %s: %v", payload, peekErr)
		}
	})
}

func FuzzConsent(f *testing.F) {
	// A fixed key, since the fuzzer's workers are other processes.
	child, err := did.ParseKey([]byte(`{"kty":"OKP","crv":"Ed25519","d":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA","x":"O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik"}`))
	if err != nil {
		f.Fatal(err)
	}
	consent, _ := SignConsent(child, testIssuer, child.DID(), testNow)
	if _, err := CheckConsent(consent, testIssuer, child.DID(), testNow); err != nil {
		f.Fatal(err)
	}
	payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(consent, ".")[1])
	f.Add(payload)
	f.Add([]byte(`{"iss":"did:key:z","aud":[],"exp":1e99}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		signed := signRaw(child, ConsentType, payload)
		if _, err := CheckAssertion(signed, testIssuer, testNow); err == nil {
			t.Error("a consent passed as an assertion")
		}
		got, err := CheckConsent(signed, testIssuer, child.DID(), testNow)
		if left := got.Expires.Sub(testNow); err == nil && (got.Signer != child.DID() || left <= 0 || left > 6*time.Minute) {
			t.Errorf("accepted %s", payload)
		}
	})
}

func TestAKnownSignatureVouchesForNoOtherText(t *testing.T) {
	o, claims := testOpener(), goodClaims(t)
	known := signRaw(issuerKey, Type, encoded(t, claims))
	if _, err := o.Open(t.Context(), known, testNow); err != nil {
		t.Fatal(err)
	}
	claims.ID = "another"
	other := signRaw(issuerKey, Type, encoded(t, claims))
	signature := known[strings.LastIndex(known, "."):]
	for _, forged := range []string{other[:len(other)-len(signature)] + signature, signature, ""} {
		if got, _ := o.Open(t.Context(), forged, testNow); got != nil {
			t.Errorf("opened %q", forged)
		}
	}
}

func TestARememberedTokenDoesNotOutlastItsKey(t *testing.T) {
	o, claims := testOpener(), goodClaims(t)
	claims.Expires = claims.Chain.Last().Ends // as only a thief of the key would write
	forged := signRaw(issuerKey, Type, encoded(t, claims))
	if _, err := o.Open(t.Context(), forged, testNow); err != nil {
		t.Fatal(err)
	}
	retired := errors.New("the key is retired")
	o.key = func(context.Context, string) (ed25519.PublicKey, error) { return nil, retired }
	if _, err := o.Open(t.Context(), forged, testNow.Add(2*Lifetime)); !errors.Is(err, retired) {
		t.Errorf("got %v", err)
	}
}

func TestExpiredTokensAreForgotten(t *testing.T) {
	o, claims := testOpener(), goodClaims(t)
	for minute := range 20 {
		now := testNow.Add(time.Duration(minute) * time.Minute)
		claims.Expires = jws.At(now.Add(Lifetime))
		if _, err := o.Open(t.Context(), signRaw(issuerKey, Type, encoded(t, claims)), now); err != nil {
			t.Fatal(err)
		}
	}
	if held := o.tokens.Len(); held != 5 {
		t.Errorf("%d tokens are held, and 5 are live", held)
	}
}

func TestLongTokensAreBoundedByTheirBytes(t *testing.T) {
	const size = 1 << 20
	o := testOpener()
	for i := range 2 * cachedBytes / size {
		id := strconv.Itoa(i)
		long := &Token{Compact: []byte(strings.Repeat("a", size-len(id)) + id), Expires: testNow.Add(Lifetime)}
		o.remember(long, testNow)
		o.remember(long, testNow)
	}
	if held := o.tokens.Len(); held != cachedBytes/size {
		t.Errorf("%d tokens are held, and %d fit", held, cachedBytes/size)
	}
}
