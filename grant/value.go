package grant

import (
	"bytes"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"
)

// A value is a call's arguments, or a part of them. No error's message quotes it.
type value struct {
	json     []byte // has passed strictjson, and has no space around it
	resolve  func(string) (string, error)
	work     *work
	members  []sentMember // if it has been split
	unread   string       // the members in which a null stands for what could not be read
	isUnread bool         // it is such a member, or lies in one
	rule     *rule        // being checked, for keywords that depend on their neighbours
}

func (v value) kind() kind { return kindOf(v.json[0]) }

func (v value) expect(k kind) *Error {
	if v.kind() != k {
		return problem("is %s, not %s", v.kind(), k)
	}
	return nil
}

func (v value) text() (string, *Error) {
	if err := v.expect(stringKind); err != nil {
		return "", err
	}
	return unquote(v.json), nil
}

func unquote(valid []byte) string {
	if bytes.IndexByte(valid, '\\') < 0 {
		return string(valid[1 : len(valid)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, valid) // fails only on invalid JSON
	return string(text)
}

func (v value) number() (decimal.Decimal, *Error) {
	if err := v.expect(numberKind); err != nil {
		return decimal.Zero, err
	}
	if number, ok := parseNumber(string(v.json)); ok {
		return number, nil
	}
	return decimal.Zero, problem("has more than %d digits", maxNumberDigits)
}

// literal returns v's canonical JSON, for comparing with an operand's.
func (v value) literal() (string, *Error) {
	if v.kind() == stringKind {
		return string(appendString(make([]byte, 0, 64), unquote(v.json))), nil
	}
	n, err := parseJSON(v.json)
	if err == nil {
		if literal, err := readLiteral(n); err == nil {
			return literal, nil
		}
	}
	return "", problem("holds a null, or is too large to compare")
}

// children yields an object's members, or a list's items with empty names.
func (v value) children() iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if v.members != nil {
			for _, m := range v.members {
				if !yield(m.name, v.child(m.name, m.json)) {
					return
				}
			}
			return
		}
		s := scan(v.json)
		defer s.release()
		if _, err := s.ReadToken(); err != nil {
			panic(unreachable)
		}
		for s.PeekKind() != '}' && s.PeekKind() != ']' {
			name := ""
			if v.kind() == mappingKind {
				name = unquote(s.next(v.json))
			}
			if !yield(name, v.child(name, s.next(v.json))) {
				return
			}
		}
	}
}

func (v value) child(name string, json []byte) value {
	isUnread := v.isUnread || v.unread != "" && slices.Contains(strings.Fields(v.unread), name)
	return value{json: json, resolve: v.resolve, work: v.work, isUnread: isUnread}
}

type sentMember struct {
	name string
	json []byte
}

// split reads an object's members once, so that a case does not pay for a long
// value that it never looks at. It also returns the steps that going over them takes.
func (v value) split() (_ value, steps int) {
	members := make([]sentMember, 0, 8)
	for name, child := range v.children() {
		members, steps = append(members, sentMember{name, child.json}), steps+len(name)/bytesPerStep
	}
	v.members = members
	return v, steps
}

// Stopping early instead would let the unread arguments through.
const unreachable = "grant: JSON that was valid no longer is; were a call's Args changed during the check?"

// A scanner is a pooled decoder that reads from memory without copying.
type scanner struct {
	jsontext.Decoder
	input bytes.Buffer
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// scan leaves duplicate names to its callers, which have better words for them.
func scan(data []byte) *scanner {
	s := scanners.Get().(*scanner)
	s.input = *bytes.NewBuffer(data)
	s.Reset(&s.input, jsontext.AllowDuplicateNames(true))
	return s
}

func (s *scanner) release() {
	s.input = bytes.Buffer{}
	s.Reset(&s.input)
	scanners.Put(s)
}

// next returns the next value as a part of data, the valid JSON being scanned.
func (s *scanner) next(data []byte) []byte {
	raw, err := s.ReadValue()
	if err != nil {
		panic(unreachable)
	}
	end := int(s.InputOffset())
	return data[end-len(raw) : end]
}
