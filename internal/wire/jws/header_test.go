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

func TestAMemoChangesNoResult(t *testing.T) {
	withKey := func(key []byte) string { return string(must(Header{Type: "a", Key: key}.marshal())) }
	headers := []string{
		withKey(public), withKey(make([]byte, ed25519.PublicKeySize)), `{"alg":"EdDSA","typ":"a"}`, `{"alg":"EdDSA","typ":"b"}`,
		`{"alg":"none","typ":"a"}`, `{"alg":"EdDSA","typ":"a","kid":"` + strings.Repeat("k", maxMemoBytes) + `"}`, ``,
	}
	for _, first := range headers {
		for _, second := range headers {
			var memo Memo
			for _, header := range []string{first, second, second, first} {
				compact := signed(header, `{}`)
				want, wantErr := ParseAs("a", compact, limit)
				if got, err := memo.ParseAs("a", compact, limit); !reflect.DeepEqual(got, want) || (err == nil) != (wantErr == nil) {
					t.Errorf("%s after %s: got %+v, %v", header, first, got.Header, err)
				}
			}
		}
	}
}
