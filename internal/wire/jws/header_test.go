package jws

import (
	"crypto/ed25519"
	"reflect"
	"strings"
	"testing"
)

var ownHeaders = []Header{
	{Type: "dpop+jwt", Key: make([]byte, ed25519.PublicKeySize)}, {Type: "at+jwt", KeyID: "key"}, {Type: "mandat-consent+jwt"},
}

func TestOwnHeadersArePlain(t *testing.T) {
	for _, own := range ownHeaders {
		if got, ok := readPlainHeader(NewPlain(string(must(own.marshal())))); !ok || !reflect.DeepEqual(got, own) {
			t.Errorf("read %+v as %+v, %v", own, got, ok)
		}
	}
}

func FuzzPlainHeaderAgreesWithTheParser(f *testing.F) {
	for _, own := range ownHeaders {
		f.Add(must(own.marshal()))
	}
	key := strings.Repeat("A", 43)
	for _, x := range []string{
		"", key[1:], key + "A", key[1:] + "B", key[1:] + "\n", key + "\n", key[1:] + `\u0041`, key + `","d":"` + key, key + `"},"crit":{"":"`,
	} {
		f.Add([]byte(strings.Replace(string(must(ownHeaders[0].marshal())), key, x, 1)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, gotErr := parseHeader(string(data))
		want, wantErr := parseAnyHeader(data)
		if !reflect.DeepEqual(got, want) || (gotErr == nil) != (wantErr == nil) {
			t.Errorf("got %v, %v; the parser says %v, %v", got, gotErr, want, wantErr)
		}
	})
}
