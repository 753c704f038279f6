// Package pack compresses entries of the record together, and gives each back byte for byte.
//
// Most of an entry is either the same as in its neighbours, or random bytes spelled as text:
// signatures, hashes and keys. A compressor does well only on each of the two alone. So a pack is
//
//	the version, 1
//	the length of the first frame, as a varint
//	a Zstandard frame of text: for each entry its position as a varint, less that of the one before, and its marked text
//	a Zstandard frame of the bytes that the marks stand for
package pack

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	version = 1
	// maxFrameBytes is far above a full pack with the longest entry.
	maxFrameBytes = 256 << 20
)

// ErrDamaged says that data is not a pack as [Encode] made it.
var ErrDamaged = errors.New("it is damaged")

// Entry is a leaf of the log.
type Entry struct {
	Position int64
	Body     string
}

// These fail only for a bad option.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithEncoderLevel(zstd.SpeedFastest))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxFrameBytes))
		return d
	})
)

// Encode makes a pack.
func Encode(entries []Entry) []byte {
	var s streams
	var last int64
	for _, e := range entries {
		s.text, last = binary.AppendVarint(s.text, e.Position-last), e.Position
		s.put([]byte(e.Body), false)
	}
	text := encoder().EncodeAll(s.text, nil)
	data := append(binary.AppendUvarint([]byte{version}, uint64(len(text))), text...)
	return encoder().EncodeAll(s.raw, data)
}

// Decode returns a pack's entries, in the order in which they were given.
func Decode(data []byte) (entries []Entry, err error) {
	if len(data) == 0 || data[0] != version {
		return nil, ErrDamaged
	}
	length, n := binary.Uvarint(data[1:])
	if n <= 0 || length > uint64(len(data[1+n:])) {
		return nil, ErrDamaged
	}
	var s streams
	frames := data[1+n:]
	if s.text, err = decoder().DecodeAll(frames[:length], nil); err == nil {
		s.raw, err = decoder().DecodeAll(frames[length:], nil)
	}
	var body []byte
	for position := int64(0); err == nil && len(s.text) > 0; {
		step, n := binary.Varint(s.text)
		if n <= 0 {
			return nil, ErrDamaged
		}
		s.text, position = s.text[n:], position+step
		body, err = s.take(body[:0], false)
		entries = append(entries, Entry{position, string(body)})
	}
	if err != nil || len(s.raw) > 0 {
		return nil, ErrDamaged
	}
	return entries, nil
}
