// Package textfile reads text as editors and shells really save it.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

// Read returns the decoded text of a file of at most maxBytes bytes.
func Read(path string, maxBytes int64) ([]byte, error) {
	f, err := os.Open(path) //nolint:gosec // reading the caller's file is the job
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()

	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > maxBytes {
		return nil, fmt.Errorf("%s: the file is larger than %d bytes", path, maxBytes)
	}
	text, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Decode turns UTF-8 or UTF-16, with or without a byte order mark and with any
// line endings, into UTF-8 with no mark and LF line endings. It never guesses
// at a legacy encoding, and never changes data, which the result may share.
func Decode(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")) {
		return nil, errors.New("the text is UTF-32; save it as UTF-8")
	}
	if order := utf16Order(data); order != nil {
		var err error
		if data, err = fromUTF16(data, order); err != nil {
			return nil, err
		}
	}
	data = bytes.TrimLeft(data, byteOrderMark)
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	line := 0
	for text := range bytes.Lines(data) {
		line++
		if bytes.IndexByte(text, 0) >= 0 {
			return nil, fmt.Errorf("line %d has a NUL byte: this is not text, or it mixes encodings; save it as UTF-8", line)
		}
		if !utf8.Valid(text) {
			return nil, fmt.Errorf("line %d is not valid UTF-8 (a legacy encoding such as Windows-1252?); save it as UTF-8", line)
		}
	}
	return data, nil
}

// utf16Order returns nil unless data is UTF-16. Without a mark it goes by the
// first character, which is ASCII in every format that Mandat reads.
func utf16Order(data []byte) binary.ByteOrder {
	if len(data) < 2 {
		return nil
	}
	switch a, b := data[0], data[1]; {
	case a == 0xff && b == 0xfe, a != 0 && b == 0:
		return binary.LittleEndian
	case a == 0xfe && b == 0xff, a == 0 && b != 0:
		return binary.BigEndian
	}
	return nil
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	if len(data)%2 != 0 {
		return nil, errors.New("the text looks like UTF-16 but ends in half a character; save it as UTF-8")
	}
	text := make([]byte, 0, len(data)/2)
	for ; len(data) > 0; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) && len(data) >= 4 {
			if pair := utf16.DecodeRune(r, rune(order.Uint16(data[2:]))); pair != utf8.RuneError {
				r, data = pair, data[2:]
			}
		}
		if utf16.IsSurrogate(r) {
			return nil, errors.New("the text looks like UTF-16 but has a lone surrogate; save it as UTF-8")
		}
		text = utf8.AppendRune(text, r)
	}
	return text, nil
}
