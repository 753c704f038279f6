package did

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/mr-tron/base58"

	"github.com/mandat/mandat/internal/test/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got error %v, want one that says %q", err, cause)
	}
}

func spell(codec string, key []byte) string {
	return prefix + "z" + base58.Encode(append([]byte(codec), key...))
}

func TestW3CVectors(t *testing.T) {
	var vectors map[string]struct {
		Seed string `json:"seed"`
	}
	data := must(os.ReadFile(testenv.Vectors(t, "did-key/ed25519-x25519.json")))
	if err := json.Unmarshal(data, &vectors); err != nil || len(vectors) == 0 {
		t.Fatalf("read %d vectors: %v", len(vectors), err)
	}
	for want, vector := range vectors {
		made := keyFromSeed(must(hex.DecodeString(vector.Seed))).DID()
		if parsed, err := Parse(want); err != nil || parsed != made || made.String() != want {
			t.Errorf("the seed of %s gave %s; parsed as %s, %v", want, made, parsed, err)
		}
	}
	for file, keyType := range map[string]string{"secp256k1.json": "secp256k1", "x25519.json": "X25519"} {
		dids := regexp.MustCompile(`did:key:\w+`).FindAll(must(os.ReadFile(testenv.Vectors(t, "did-key/"+file))), -1)
		if len(dids) == 0 {
			t.Fatalf("no DID in %s", file)
		}
		for _, text := range dids {
			_, err := Parse(string(text))
			wantError(t, err, keyType)
		}
	}
}

func TestThumbprintVector(t *testing.T) {
	var vectors []struct {
		JWK  map[string]string `json:"jwk"`
		Want string            `json:"sha256"`
	}
	if err := json.Unmarshal(must(os.ReadFile(testenv.Vectors(t, "jose/thumbprints.json"))), &vectors); err != nil {
		t.Fatal(err)
	}
	rfc8037 := vectors[0]
	d := must(FromPublicKey(must(base64.RawURLEncoding.DecodeString(rfc8037.JWK["x"]))))
	if d.Thumbprint() != rfc8037.Want {
		t.Errorf("got %s, want %s", d.Thumbprint(), rfc8037.Want)
	}
}

func TestParseNamesTheCause(t *testing.T) {
	good := NewKey().DID()
	for text, cause := range map[string]string{
		"":                                 "empty",
		"did:web:example.com":              `start with "did:key:"`,
		"did:key:":                         "base58btc",
		"did:key:z":                        "base58",
		"did:key:z0OIl":                    "base58",
		"did:key:z1":                       "multicodec",
		good.text + "\n":                   "white space",
		good.text + "#key":                 "fragment",
		strings.ToUpper(good.text):         "start with",
		prefix + strings.Repeat("z", 2000): "2008 bytes",

		"did:key:z2DUQzn4ggeUTS48KyahTMRHMPWfYW5dvtTygtmg617HL4p": "multicodec prefix",
		"did:key:z2DQVsnzKoPrzWGGeSt3PXeA8HH4gfaP66XgS4nugS6VH3P": "31 bytes",

		prefix + "fed01" + hex.EncodeToString(good.key[:]): "base58btc",
		spell("\x00"+ed25519Codec, good.key[:]):            "multicodec",
		spell("\xed\x81\x00", good.key[:]):                 "multicodec",
		spell("\x80\x24", make([]byte, 33)):                "P-256",
		spell("\x85\x24", bytes.Repeat([]byte{1}, 526)):    "RSA",
	} {
		_, err := Parse(text)
		wantError(t, err, cause)
	}
}

func TestUnsoundPointsAreRefused(t *testing.T) {
	zeros, ones := strings.Repeat("00", 30), strings.Repeat("ff", 30)
	for y, cause := range map[string]string{
		"01" + zeros + "00": "small-order",
		"00" + zeros + "00": "small-order",
		"ec" + ones + "7f":  "small-order",
		"ed" + ones + "7f":  "small-order",
		"ee" + ones + "7f":  "small-order",
		"f0" + ones + "7f":  "non-canonical",
		"02" + zeros + "00": "not a point",

		"26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05": "small-order",
		"c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a": "small-order",
	} {
		for _, sign := range []byte{0, 0x80} {
			key := must(hex.DecodeString(y))
			key[31] |= sign
			_, err := FromPublicKey(key)
			wantError(t, err, cause)
			_, err = Parse(spell(ed25519Codec, key))
			wantError(t, err, cause)
		}
	}
}

func TestEachKeyHasOneDID(t *testing.T) {
	for n := range 100 {
		key := keyFromSeed(bytes.Repeat([]byte{byte(n)}, ed25519.SeedSize))
		want := key.DID()
		var decoded DID
		if err := json.Unmarshal(must(json.Marshal(want)), &decoded); err != nil {
			t.Fatal(err)
		}
		public := key.PrivateKey().Public().(ed25519.PublicKey)
		for i, got := range []DID{decoded, must(Parse(want.text)), must(FromPublicKey(public)), must(ParseKey(key.PrivateJWK())).DID()} {
			if got != want {
				t.Fatalf("way %d gave %s, want %s", i, got, want)
			}
		}
	}
}

func TestDIDsThatShareACacheSlotStayApart(t *testing.T) {
	for range 500 {
		want := NewKey().DID()
		if got := must(Parse(want.text)); got != want {
			t.Fatalf("parsed %s as %s", want, got)
		}
	}
}

func TestZeroValuesHoldNothing(t *testing.T) {
	var key Key
	d := key.DID()
	if !key.IsZero() || key.PrivateKey() != nil || key.PrivateJWK() != nil || !d.IsZero() || d.PublicKey() != nil || d.Thumbprint() != "" {
		t.Error("a zero value gave a key")
	}
	wantError(t, d.UnmarshalText(nil), "empty")
}

func FuzzParse(f *testing.F) {
	f.Add(keyFromSeed(make([]byte, 32)).String())
	f.Add("did:key:z2DUQzn4ggeUTS48KyahTMRHMPWfYW5dvtTygtmg617HL4p")
	f.Add(spell(ed25519Codec, make([]byte, 32)))
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := FromPublicKey(d.PublicKey()); err != nil || again.String() != text {
			t.Fatalf("%q is a second spelling of %s: %v", text, again, err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	text := NewKey().String()
	b.Run("recent", func(b *testing.B) {
		for b.Loop() {
			must(Parse(text))
		}
	})
	b.Run("new", func(b *testing.B) {
		for b.Loop() {
			if err := checkPoint(must(decode(text))); err != nil {
				b.Fatal(err)
			}
		}
	})
}
