package audit

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/sized"
)

// shelfMemory is how much of the facts stays in memory. The rest goes to a
// temporary file, which leaves about 50 bytes in memory for each.
const shelfMemory = 4 << 20

// A fact longer than longFact would be slow to decode for each of its decisions, so
// the latest of those stay decoded.
const (
	longFact     = 8 << 10
	decodedBytes = 16 << 20
)

// shelf stores facts by key. Any of them may be needed up to the last line,
// since a decision can wait in a spool for long.
type shelf struct {
	offsets map[[16]byte]int64
	file    *os.File
	stored  int64                     // bytes in the file
	tail    []byte                    // the bytes after those
	decoded *sized.Cache[int64, fact] // by offset
}

func newShelf() *shelf {
	return &shelf{offsets: map[[16]byte]int64{}, decoded: sized.New[int64, fact](decodedBytes/longFact, decodedBytes)}
}

func shelfKey(key string) [16]byte {
	sum := sha256.Sum256([]byte(key))
	return [16]byte(sum[:16])
}

func (s *shelf) put(f fact) error {
	encoded, err := json.Marshal(&f)
	if err != nil {
		return err
	}
	s.offsets[shelfKey(f.Key)] = s.stored + int64(len(s.tail))
	s.tail = append(binary.BigEndian.AppendUint64(s.tail, uint64(len(encoded))), encoded...)
	if len(s.tail) < shelfMemory {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "mandat-audit-"); err != nil {
			return fmt.Errorf("a log this long needs a temporary file: %w", err)
		}
		_ = os.Remove(s.file.Name()) // so that a kill leaves nothing; Windows waits for close
	}
	_, err = s.file.Write(s.tail)
	s.stored, s.tail = s.stored+int64(len(s.tail)), s.tail[:0]
	return err
}

func (s *shelf) drop(key string) { delete(s.offsets, shelfKey(key)) }

func (s *shelf) get(key string) (f fact, found bool, err error) {
	offset, found := s.offsets[shelfKey(key)]
	if !found {
		return f, false, nil
	}
	if f, known := s.decoded.Get(offset); known {
		return f, true, nil
	}
	length, err := s.read(offset, 8)
	if err != nil {
		return f, false, err
	}
	encoded, err := s.read(offset+8, binary.BigEndian.Uint64(length))
	if err != nil {
		return f, false, err
	}
	if err = json.Unmarshal(encoded, &f); err == nil && len(encoded) > longFact {
		s.decoded.Add(offset, f, len(encoded))
	}
	return f, true, err
}

func (s *shelf) read(offset int64, length uint64) ([]byte, error) {
	if offset >= s.stored {
		return s.tail[offset-s.stored:][:length], nil
	}
	data := make([]byte, length)
	_, err := s.file.ReadAt(data, offset)
	return data, err
}

func (s *shelf) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name()) // gone already, except on Windows
	}
}
