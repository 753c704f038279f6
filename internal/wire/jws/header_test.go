package jws

import (
	"crypto/ed25519"
	"reflect"
	"strings"
	"testing"
)

func TestAHeadersKeyHasOneSpelling(t *testing.T) {
	own := Header{Type: "dpop+jwt", Key: make([]byte, ed25519.PublicKeySize)}
	text, key := must(own.marshal()), strings.Repeat("A", 43)
	if got, err := parseHeader(text); err != nil || !reflect.DeepEqual(got, own) {
		t.Fatalf("read %+v as %+v: %v", own, got, err)
	}
	for _, x := range []string{
		"", key[1:], key + "A", key[1:] + "B", key[1:] + `\n`, key + `\n`, key + `","d":"` + key, key + `"},"crit":{"":"`,
	} {
		if _, err := parseHeader([]byte(strings.Replace(string(text), key, x, 1))); err == nil {
			t.Errorf("accepted the key %q", x)
		}
	}
}
