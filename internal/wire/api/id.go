package api

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"strings"
	"time"
)

// IDKind is the prefix of an id.
type IDKind string

// The kinds of id.
const (
	DelegationID IDKind = "dlg_"
	DecisionID   IDKind = "dec_"
	MandateID    IDKind = "mnd_"
)

const (
	idAlphabet = "0123456789abcdefghijklmnopqrstuv"
	idLength   = 26
)

var idEncoding = base32.NewEncoding(idAlphabet).WithPadding(base32.NoPadding)

// New returns an id of 48 bits of time and 80 of chance. Ids sort by time,
// which keeps inserts at the end of an index.
func (k IDKind) New(now time.Time) string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<16)
	_, _ = rand.Read(id[6:]) // never fails
	return string(k) + idEncoding.EncodeToString(id[:])
}

// Matches reports whether text has the form of such an id.
func (k IDKind) Matches(text string) bool {
	rest, ok := strings.CutPrefix(text, string(k))
	return ok && len(rest) == idLength && strings.Trim(rest, idAlphabet) == ""
}

// Time returns when an id that matches was made.
func (k IDKind) Time(text string) time.Time {
	var id [16]byte
	decoded, _ := idEncoding.DecodeString(strings.TrimPrefix(text, string(k)))
	copy(id[:], decoded)
	return time.UnixMilli(int64(binary.BigEndian.Uint64(id[:]) >> 16))
}

// Bare returns a name, a DID or an id as a person pasted it, without the spaces
// around it or the fragment by which a DID document names the DID's own key.
func Bare(pasted string) string {
	name := strings.TrimSpace(pasted)
	if id, fragment, _ := strings.Cut(name, "#"); id == "did:key:"+fragment {
		return id
	}
	return name
}
