package dpop

import (
	"crypto/ed25519"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/jws"
)

var (
	key     = did.NewKey()
	now     = time.Unix(1_800_000_000, 0)
	request = Request{Method: "POST", URL: "https://api.example/svc/mcp", TokenHash: Hash([]byte("token"))}
)

type changes = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func headerOf(k did.Key) jws.Header { return jws.Header{Type: proofType, Key: k.DID().PublicKey()} }

// proofWith signs a proof of request, with claims changed or, if nil, left out.
func proofWith(signer did.Key, header jws.Header, changed changes) string {
	c := changes{"jti": "1", "htm": request.Method, "htu": request.URL, "iat": now.Unix(), "ath": request.TokenHash}
	maps.Copy(c, changed)
	maps.DeleteFunc(c, func(_ string, value any) bool { return value == nil })
	return must(jws.NewSigner(signer.PrivateKey(), header).Sign(c))
}

func proof(changed changes) string { return proofWith(key, headerOf(key), changed) }

func TestProveThenCheck(t *testing.T) {
	sent := request
	sent.URL += "?secret=1#part"
	sent.BodyHash = Hash([]byte("body"))
	ids := map[[16]byte]bool{}
	for _, holder := range []did.DID{key.DID(), {}} {
		made := must(NewProver(key).Prove(sent, now))
		got, err := Check(made, request, holder, now)
		if err != nil || got.Signer != key.DID() || !got.IssuedAt.Equal(now) || got.BodyHash != sent.BodyHash || ids[got.ID] {
			t.Errorf("got %+v, %v", got, err)
		}
		ids[got.ID] = true
		var c claims
		if err := must(jws.Parse(made, maxProofBytes)).DecodeInsecure(&c); err != nil || c.URL != request.URL {
			t.Errorf("htu is %q, %v", c.URL, err)
		}
	}
}

func TestHashIsRFC9449s(t *testing.T) {
	if got := Hash([]byte("Kz~8mXK1EalYznwH-LC-1fBAo.4Ljp~zsPE_NeO.gxU")); got != "fUHyO2r2Z3DZ53EsNrWBb0xWXoaNy59IiKCAqksmQEo" {
		t.Errorf("got %s", got)
	}
}

func TestIDIsTheKeyAndJTI(t *testing.T) {
	id := func(proof string) [16]byte { return must(Check(proof, request, did.DID{}, now)).ID }
	other := did.NewKey()
	first := id(proof(nil))
	if id(proof(changes{"iat": now.Unix() + 1})) != first {
		t.Error("a jti signed again has a new id")
	}
	if id(proof(changes{"jti": "2"})) == first || id(proofWith(other, headerOf(other), nil)) == first {
		t.Error("another jti or key has the same id")
	}
}

func TestCheck(t *testing.T) {
	other := did.NewKey()
	for _, c := range []struct{ proof, cause string }{
		{proof(changes{"iat": now.Unix() + 59}), ""},
		{proof(changes{"iat": now.Unix() - 60}), ""},
		{proof(changes{"iat": float64(now.Unix()) + 0.5, "nonce": "n"}), ""},
		{proof(changes{"htu": "HTTPS://API.example:443/svc/x/../%6dcp?a=b"}), ""},
		{proof(changes{"iat": now.Unix() + 61}), "61 s ahead of"},
		{proof(changes{"iat": now.Unix() - 61}), "61 s behind"},
		{proof(changes{"iat": now.UnixMilli()}), "ahead of"},
		{proof(changes{"htu": request.URL + "/"}), `"https://api.example/svc/mcp/"`},
		{proof(changes{"htu": "http://api.example/svc/mcp"}), "public URL"},
		{proof(changes{"htu": "https://api.example/svc%2Fmcp"}), "public URL"},
		{proof(changes{"htu": "https://api.example/svc/MCP"}), "public URL"},
		{proof(changes{"htu": "/svc/mcp"}), "htu is invalid"},
		{proof(changes{"htm": "post"}), `htm is "post"`},
		{proof(changes{"ath": Hash(nil)}), "not the hash"},
		{proof(changes{"ath": nil}), "no ath"},
		{proof(changes{"jti": nil}), "no jti"},
		{proof(changes{"htm": nil}), "no htm"},
		{proof(changes{"htu": nil}), "no htu"},
		{proof(changes{"iat": nil}), "no iat"},
		{proof(changes{"jti": strings.Repeat("j", maxProofBytes)}), "limit"},
		{proofWith(key, jws.Header{Type: "JWT", Key: key.DID().PublicKey()}, nil), `typ is "JWT"`},
		{proofWith(key, jws.Header{Type: proofType}, nil), "no jwk"},
		{proofWith(other, headerOf(other), nil), "not that of the holder"},
		{proofWith(other, headerOf(key), nil), "signature"},
		{"", "missing"},
	} {
		got, err := Check(c.proof, request, key.DID(), now)
		if c.cause == "" && err != nil {
			t.Errorf("refused: %v", err)
		}
		if c.cause != "" && (err == nil || !strings.Contains(err.Error(), c.cause) || got != Proof{}) {
			t.Errorf("got %+v, %v; want an error that says %q", got, err, c.cause)
		}
	}
}

func TestSmallOrderKeyProvesNothing(t *testing.T) {
	identity := append(ed25519.PublicKey{1}, make([]byte, 31)...)
	made := proofWith(key, jws.Header{Type: proofType, Key: identity}, nil)
	// R = identity and S = 0 pass crypto/ed25519 under this key, for any text.
	made = made[:strings.LastIndex(made, ".")+1] + "AQ" + strings.Repeat("A", 84)
	if err := must(jws.Parse(made, maxProofBytes)).Verify(identity, &claims{}); err != nil {
		t.Fatal(err)
	}
	if _, err := Check(made, request, did.DID{}, now); err == nil || !strings.Contains(err.Error(), "small-order") {
		t.Errorf("got %v", err)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("1", request.Method, request.URL, request.TokenHash, now.Unix())
	f.Add("", "GET", "https://API.example:443/svc/./mcp", "", int64(-1))
	f.Fuzz(func(t *testing.T, id, method, url, tokenHash string, issued int64) {
		made, err := NewProver(key).signer.Sign(claims{ID: id, Method: method, URL: url, TokenHash: tokenHash, IssuedAt: jws.Time(issued)})
		if err != nil || len(made) > maxProofBytes {
			return
		}
		normal, _ := Normalize(url)
		valid := id != "" && method == request.Method && normal == request.URL && tokenHash == request.TokenHash &&
			now.Unix()-60 <= issued && issued <= now.Unix()+60
		if _, err := Check(made, request, key.DID(), now); (err == nil) != valid {
			t.Fatalf("valid is %v, but got %v", valid, err)
		}
	})
}

// BenchmarkCheck reports a check in units of one ed25519.Verify of a text as
// long as the proof. The two alternate, so a busy machine slows both alike.
func BenchmarkCheck(b *testing.B) {
	made := must(NewProver(key).Prove(request, now))
	public, message := key.DID().PublicKey(), []byte(made)
	signature := ed25519.Sign(key.PrivateKey(), message)
	var checking, verifying time.Duration
	b.ReportAllocs()
	for b.Loop() {
		start := time.Now()
		must(Check(made, request, key.DID(), now))
		middle := time.Now()
		if !ed25519.Verify(public, message, signature) {
			b.Fatal("bad signature")
		}
		checking += middle.Sub(start)
		verifying += time.Since(middle)
	}
	b.ReportMetric(float64(checking)/float64(b.N), "ns/op")
	b.ReportMetric(float64(checking)/float64(verifying), "verifies/op")
}
