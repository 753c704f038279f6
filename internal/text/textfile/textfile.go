// Package textfile reads text as editors and shells really save it.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// Read returns the decoded text of a file of at most maxBytes bytes.
func Read(path string, maxBytes int64) ([]byte, error) {
	data, err := ReadRaw(path, maxBytes)
	if err != nil {
		return nil, err
	}
	text, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadRaw is Read without the decoding. A name can lead to a device that never ends.
func ReadRaw(path string, maxBytes int64) ([]byte, error) {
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
	return data, nil
}

// Decode turns UTF-8 or UTF-16, with or without a byte order mark and with any
// line endings, into UTF-8 with no mark and LF line endings. It never guesses
// at a legacy encoding, and never changes data, which the result may share.
func Decode(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")) {
		return nil, errors.New("the text is UTF-32; save it as UTF-8")
	}
	if utf16 := encodingOf(data); utf16 != encoding.Nop {
		// The decoder replaces what is damaged, so the text must encode to the same bytes.
		text, err := utf16.NewDecoder().Bytes(data)
		if again, _ := utf16.NewEncoder().Bytes(text); err != nil || !bytes.Equal(again, data) {
			return nil, errors.New("the text looks like UTF-16 but has half a character or a lone surrogate; save it as UTF-8")
		}
		data = text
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

// Stream reads a file too large for [Decode] as UTF-8 with no mark. It checks
// nothing, so it is for text whose damage a hash or a signature will show.
func Stream(file io.Reader) io.Reader {
	buffered := bufio.NewReader(file)
	start, _ := buffered.Peek(2) // reading meets any error again
	return transform.NewReader(buffered, unicode.BOMOverride(encodingOf(start).NewDecoder()))
}

// encodingOf returns UTF-16 in its byte order, or else Nop. Without a mark it goes
// by the first character, which is ASCII in every format that Mandat reads.
func encodingOf(start []byte) encoding.Encoding {
	if len(start) < 2 {
		return encoding.Nop
	}
	switch a, b := start[0], start[1]; {
	case a == 0xff && b == 0xfe, a != 0 && b == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case a == 0xfe && b == 0xff, a == 0 && b != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return encoding.Nop
}
