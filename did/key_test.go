package did

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	stdjson "encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"golang.org/x/crypto/ssh"

	"github.com/mandat/mandat/internal/test/testenv"
)

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func pkcs8(key any) string { return pemOf("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))) }
func jwk(key any) string   { return string(must(jose.JSONWebKey{Key: key}.MarshalJSON())) }
func openSSH(key any) string {
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, "a comment"))))
}

func TestOneKeyInEveryFormat(t *testing.T) {
	key := NewKey()
	for _, file := range []string{jwk(key.PrivateKey()), pkcs8(key.PrivateKey()), openSSH(key.PrivateKey())} {
		for saved, text := range map[string]string{
			"clean":    file,
			"BOM":      "\uFEFF" + file,
			"CRLF":     strings.ReplaceAll(file, "\n", "\r\n"),
			"indented": "\n  " + strings.ReplaceAll(file, "\n", " \n  "),
			"UTF-16":   "\xff\xfe" + strings.Join(strings.Split(file, ""), "\x00") + "\x00",
		} {
			if got, err := ParseKey([]byte(text)); err != nil || !got.PrivateKey().Equal(key.PrivateKey()) || got.DID() != key.DID() {
				t.Errorf("%.20q, %s: got %s, %v", file, saved, got, err)
			}
		}
	}
}

func TestKeyFromSSHKeygen(t *testing.T) {
	_, err := exec.LookPath("ssh-keygen")
	testenv.Need(t, "ssh-keygen", err)
	path := filepath.Join(t.TempDir(), "id")
	if err := testenv.Start(t, exec.Command("ssh-keygen", "-t", "ed25519", "-N", "", "-f", path)).Wait(); err != nil {
		t.Fatal(err)
	}
	key := must(ParseKey(must(os.ReadFile(path))))
	public := bytes.TrimSpace(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(key.DID().PublicKey()))))
	if want := must(os.ReadFile(path + ".pub")); !bytes.HasPrefix(want, public) {
		t.Errorf("got %s, want %s", public, want)
	}
}

func TestParseKeyNamesTheCause(t *testing.T) {
	key, other := NewKey(), NewKey()
	private, public := key.PrivateKey(), key.DID().PublicKey()
	secret := base64.RawURLEncoding.EncodeToString(private.Seed())
	p256 := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	halves := ed25519.PrivateKey(append(private.Seed(), other.DID().PublicKey()...))
	for _, c := range []struct{ file, cause string }{
		{" \n", "empty"},
		{secret, "not a JWK"},
		{strings.Repeat("x", maxKeyFile+1), "larger"},
		{`{"version":1}`, "kty"},
		{jwk(private)[:60], "malformed"},
		{strings.Replace(jwk(private), "{", `{"d":"x",`, 1), "repeats"},
		{strings.Replace(jwk(other.PrivateKey()), base64.RawURLEncoding.EncodeToString(other.PrivateKey().Seed()), secret, 1), "halves"},
		{openSSH(halves), "does not match"},
		{jwk(public), "only a public key"},
		{key.String(), "only a public key"},
		{pemOf("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(public))), "only a public key"},
		{string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(public)))), "only a public key"},
		{pemOf("ENCRYPTED PRIVATE KEY", []byte{1}), "encrypted"},
		{string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("word"))))), "encrypted"},
		{pkcs8(private)[:70], "cut short"},
		{pemOf("PRIVATE KEY", private), "damaged"},
		{pkcs8(private) + pkcs8(other.PrivateKey()), "2 private keys"},
		{jwk(p256), "P-256"},
		{pkcs8(p256), "P-256"},
		{openSSH(p256), "P-256"},
		{pkcs8(must(ecdh.X25519().GenerateKey(rand.Reader))), "X25519"},
	} {
		_, err := ParseKey([]byte(c.file))
		wantError(t, err, c.cause)
		if strings.Contains(fmt.Sprint(err), secret[:8]) {
			t.Errorf("the error quotes the key: %v", err)
		}
	}
}

func TestKeyShowsOnlyItsDID(t *testing.T) {
	key := keyFromSeed(bytes.Repeat([]byte("S"), 32))
	type holder struct{ hidden Key }
	var out bytes.Buffer
	for _, verb := range strings.Fields("%v %+v %#v %s %q %x %X %d %c %t") {
		if got := fmt.Sprintf(verb, key); strings.Trim(got, `"`) != key.DID().String() {
			t.Errorf("%s printed %s", verb, got)
		}
		fmt.Fprintf(&out, verb+verb+verb, &key, holder{key}, &holder{key})
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "key", key, "holder", holder{key})
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "key", key, "keys", []Key{key})
	for _, got := range [][]byte{must(json.Marshal(key)), must(stdjson.Marshal(key))} {
		if string(got) != `"`+key.DID().String()+`"` {
			t.Errorf("marshalled as %s", got)
		}
	}
	for _, leak := range []string{"SSSS", hex.EncodeToString([]byte("SSSS")), "83 83 83", "0x53, 0x53", "U1NTU1NT"} {
		if strings.Contains(out.String(), leak) {
			t.Errorf("the secret shows as %q in %s", leak, &out)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	private := keyFromSeed(make([]byte, 32)).PrivateKey()
	for _, seed := range []string{jwk(private), pkcs8(private), openSSH(private), jwk(private.Public())} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		key, err := ParseKey(data)
		if err == nil && !ed25519.Verify(key.DID().PublicKey(), data, ed25519.Sign(key.PrivateKey(), data)) {
			t.Fatal("the key does not sign for its DID")
		}
	})
}
