package credential

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/mandat/mandat/did"
)

// version1 is frozen: every later release must read it. Its key's seed is all zeros.
const version1 = `{
  "version": 1,
  "issuer": "https://mandat.example",
  "did": "did:key:z6MkiTBz1ymuepAQ4HEHYSF1H8quG5GLVVQR3djdX3mDooWp",
  "key": {
    "kty": "OKP",
    "crv": "Ed25519",
    "x": "O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik",
    "d": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
  },
  "delegation": "d1",
  "refresh_token": "hush"
}
`

func example(t *testing.T) Credential {
	t.Helper()
	c, err := Parse([]byte(version1))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func edited(from, to string) string { return strings.Replace(version1, from, to, 1) }

func leaks(text string) bool {
	return strings.Contains(text, "hush") || strings.Contains(text, "AAAAAA")
}

func TestReadsAFileHoweverItWasSaved(t *testing.T) {
	for saved, text := range map[string]string{
		"clean":          version1,
		"BOM and CRLF":   "\uFEFF" + strings.ReplaceAll(version1, "\n", "\r\n"),
		"UTF-16":         "\xff\xfe" + strings.Join(strings.Split(version1, ""), "\x00") + "\x00",
		"stray spaces":   edited(`example"`, `example "`),
		"unknown member": edited("{", `{"note": [1],`),
	} {
		c, err := Parse([]byte(text))
		if err != nil || string(c.Marshal()) != version1 {
			t.Errorf("%s: got %s, %v", saved, c.Marshal(), err)
		}
	}
}

func TestParseNamesTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"\n":                                    "empty",
		"[]":                                    "not a JSON object",
		"{}":                                    `"version": 1`,
		`{"version":1}`:                         `"key" is missing`,
		`{"version":2,"issuer":{}}`:             "upgrade",
		strings.Repeat(" ", maxBytes+1):         "larger",
		string(example(t).Key.PrivateJWK()):     "bare private key",
		version1[:len(version1)-5]:              "line 12",
		edited(`"hush"`, `"hush",`):             "not valid JSON",
		edited(`"hush"`, `["hush"]`):            `"refresh_token" has the wrong JSON type`,
		edited(`"delegation"`, `"issuer"`):      `repeats the member "issuer"`,
		edited(`"delegation"`, `"other"`):       "needs both",
		edited(`"d":`, `"e":`):                  "only a public key",
		edited(`"d": "A`, `"d": "B`):            "damaged",
		edited("did:key:z6Mki", "did:key:z6Mk"): "does not match",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) || leaks(err.Error()) {
			t.Errorf("got %v, want %q and no secret", err, cause)
		}
	}
}

func TestPrintsNoSecret(t *testing.T) {
	c := example(t)
	var out bytes.Buffer
	for _, verb := range strings.Fields("%v %+v %#v %s %q %d") {
		fmt.Fprintf(&out, verb+verb, c, []*Credential{&c})
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "one", c, "many", []Credential{c})
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "one", c, "many", []Credential{c})
	if leaks(out.String()) || !strings.Contains(out.String(), c.Key.DID().String()) {
		t.Errorf("printed %s", &out)
	}
}

func TestSaveIsPrivateAndNeverOverwrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lead.json")
	want := Credential{Issuer: "https://mandat.example", Key: did.NewKey()}
	if err := want.Save(path); err != nil {
		t.Fatal(err)
	}
	if err := example(t).Save(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second save: %v", err)
	}
	if got, err := Load(path); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("loaded %v, %v", got, err)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestAbandonedFileLeavesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lead.json")
	file, err := Reserve(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Reserve(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("reserved twice: %v", err)
	}
	if err := (Credential{}).Save(path + "2"); err == nil {
		t.Error("saved a credential with no key")
	}
	file.Abandon()
	if err := file.Write(example(t).Marshal()); err == nil {
		t.Error("wrote after Abandon")
	}
	if _, err := Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Abandon: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(version1))
	f.Add([]byte(`{"version":2}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse(data)
		if err != nil {
			return
		}
		if again, err := Parse(c.Marshal()); err != nil || !reflect.DeepEqual(again, c) {
			t.Fatalf("%v came back as %v, %v", c, again, err)
		}
	})
}
