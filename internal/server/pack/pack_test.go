package pack

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
)

func signed(t testing.TB) string {
	key := did.NewKey()
	proof, err := dpop.NewProver(key).Prove(dpop.Request{Method: "POST", URL: "https://files.example/mcp", BodyHash: dpop.Hash([]byte(rand.Text()))}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`{"agent":%q,"args_hash":%q,"proof":%q}`, key.DID(), event.HashArgs(rand.Text(), []byte("{}")), proof)
}

func FuzzEveryBodyComesBack(f *testing.F) {
	for _, body := range []string{
		"", signed(f), "\x00\x01\x02\x03\x04\x05\xff", "eyJ", "eyJhAAECAwQ.eyJleUpoIg", "eyJhIh",
		// Near misses: upper case, and spare bits that are not zero.
		strings.Repeat("aB", 32), strings.Repeat("g", 64), strings.Repeat("z", 43), strings.Repeat("A", 43) + "=", strings.Repeat("A", 21) + "\nA",
	} {
		f.Add(body, int64(7))
	}
	f.Fuzz(func(t *testing.T, body string, position int64) {
		want := []Entry{{position, body}, {3, `"` + body + `"`}, {1 << 40, body + body}}
		if got, err := Decode(Encode(want)); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
		// Whatever the frames hold, reading them ends.
		s := streams{text: []byte(body), raw: []byte(body)}
		_, _ = s.take(nil, false)
	})
}

func TestAPackIsLittleMoreThanItsRandomBytes(t *testing.T) {
	const random = 64 + 3*32 + 17 + 36 // signature; key and two hashes; nonce; the key again as a DID
	entries := make([]Entry, 128)
	for i := range entries {
		entries[i] = Entry{int64(i), signed(t)}
	}
	if each := len(Encode(entries)) / len(entries); each > random+25 {
		t.Errorf("%d bytes for each entry of %d", each, len(entries[0].Body))
	}
}

func TestDamageIsNoticed(t *testing.T) {
	want := []Entry{{5, signed(t)}, {9, signed(t)}}
	data := Encode(want)
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 0x20
		for _, damaged := range [][]byte{flipped, data[:i]} {
			if got, err := Decode(damaged); !errors.Is(err, ErrDamaged) && !slices.Equal(got, want) {
				t.Fatalf("damage at byte %d gave %v, %v", i, got, err)
			}
		}
	}
}
