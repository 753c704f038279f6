package jws

import (
	"crypto/ed25519"
	"reflect"
	"strings"
	"testing"
)

func TestOwnProofsTakeTheShortcut(t *testing.T) {
	own := must(Header{Type: proofType, Key: make([]byte, ed25519.PublicKeySize)}.marshal())
	if want := beforeProof + strings.Repeat("A", 43) + afterProof; string(own) != want {
		t.Errorf("a proof's header is %s, and the shortcut expects %s", own, want)
	}
}

func FuzzShortcutAgreesWithTheParser(f *testing.F) {
	key := strings.Repeat("A", 43)
	for _, x := range []string{
		key, "", key[1:], key + "A", key[1:] + "B", key[1:] + "\n", key + "\n", key[1:] + `\u0041`, key + `","d":"` + key, key + `"},"crit":{"":"`,
	} {
		f.Add(x)
	}
	f.Fuzz(func(t *testing.T, x string) {
		data := []byte(beforeProof + x + afterProof)
		got, gotErr := parseHeader(data)
		want, wantErr := parseAnyHeader(data)
		if !reflect.DeepEqual(got, want) || (gotErr == nil) != (wantErr == nil) {
			t.Errorf("got %v, %v; the parser says %v, %v", got, gotErr, want, wantErr)
		}
	})
}
