package pack

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"
)

// Marks are bytes that JSON never holds.
const (
	markEnd     = iota // of an entry, or of a part
	markLiteral        // the next byte is no mark
	markBase64         // the next byte counts raw bytes, which were spelled in base64url
	markHex            // the same in lower-case hexadecimal
	markPart           // marked text follows, which was spelled in base64url: a JWS's header or claims
	marks
)

// Strict decoding takes only the one spelling that encoding gives back.
var base64url = base64.RawURLEncoding.Strict()

// streams are the two halves of a pack.
type streams struct{ text, raw []byte }

// put appends an entry, or a part within one.
func (s *streams) put(text []byte, inPart bool) {
	for len(text) > 0 {
		n := 0
		for n < len(text) && inWord[text[n]] {
			n++
		}
		if n > 0 {
			s.putWord(text[:n], inPart)
		}
		if n < len(text) {
			if text[n] < marks {
				s.text = append(s.text, markLiteral)
			}
			s.text = append(s.text, text[n])
			n++
		}
		text = text[n:]
	}
	s.text = append(s.text, markEnd)
}

// inWord is a table, since on random text comparisons are mispredicted.
var inWord = func() (table [256]bool) {
	for _, c := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_") {
		table[c] = true
	}
	return table
}()

// putWord guesses what a word spells. A wrong guess only costs room.
func (s *streams) putWord(word []byte, inPart bool) {
	switch {
	case !inPart && bytes.HasPrefix(word, []byte("eyJ")): // {"
		if part, err := base64url.AppendDecode(nil, word); err == nil {
			s.text = append(s.text, markPart)
			s.put(part, true)
			return
		}
	case len(word) == 64 && !bytes.ContainsAny(word, "ABCDEF"):
		if raw, err := hex.AppendDecode(s.raw, word); err == nil {
			s.putRaw(markHex, raw)
			return
		}
	case slices.Contains([]int{22, 43, 48, 86}, len(word)): // a nonce; a hash or a key; a DID's key; a signature
		if raw, err := base64url.AppendDecode(s.raw, word); err == nil {
			s.putRaw(markBase64, raw)
			return
		}
	}
	s.text = append(s.text, word...)
}

// putRaw takes the raw stream with one word's bytes added.
func (s *streams) putRaw(mark byte, raw []byte) {
	s.text, s.raw = append(s.text, mark, byte(len(raw)-len(s.raw))), raw //nolint:gosec // at most 64
}

// take undoes one put, and appends the result to out.
func (s *streams) take(out []byte, inPart bool) ([]byte, error) {
	for {
		n := slices.IndexFunc(s.text, func(c byte) bool { return c < marks })
		if n < 0 {
			return nil, ErrDamaged
		}
		mark, rest := s.text[n], s.text[n+1:]
		out, s.text = append(out, s.text[:n]...), rest
		switch {
		case mark == markEnd:
			return out, nil
		case mark == markPart && !inPart:
			part, err := s.take(nil, true)
			if err != nil {
				return nil, err
			}
			out = base64url.AppendEncode(out, part)
		case mark == markLiteral && len(rest) > 0:
			out, s.text = append(out, rest[0]), rest[1:]
		case mark == markBase64 && len(rest) > 0 && int(rest[0]) <= len(s.raw):
			out, s.text, s.raw = base64url.AppendEncode(out, s.raw[:rest[0]]), rest[1:], s.raw[rest[0]:]
		case mark == markHex && len(rest) > 0 && int(rest[0]) <= len(s.raw):
			out, s.text, s.raw = hex.AppendEncode(out, s.raw[:rest[0]]), rest[1:], s.raw[rest[0]:]
		default:
			return nil, ErrDamaged
		}
	}
}
