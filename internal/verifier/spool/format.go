package spool

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"

	"github.com/go-json-experiment/json/jsontext"
)

// suffix names the format: lines of a record's CRC-32 in eight hexadecimal
// digits, a space and the record. Files of another format are left alone.
const suffix = ".v1"

const prefixBytes = len("00000000 ")

func appendPrefix(line, record []byte) []byte {
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], crc32.ChecksumIEEE(record))
	return append(hex.AppendEncode(line, sum[:]), ' ')
}

func appendLine(line, record []byte) []byte {
	return append(append(appendPrefix(line, record), record...), '\n')
}

// parse returns a file's sound records, and counts its damaged lines. A last
// line without its end is neither: Append never accepted it.
func parse(data []byte) (records []jsontext.Value, damaged int) {
	for line := range bytes.Lines(data) {
		line, whole := bytes.CutSuffix(line, []byte("\n"))
		switch {
		case !whole:
		case len(line) > prefixBytes && bytes.HasPrefix(line, appendPrefix(make([]byte, 0, prefixBytes), line[prefixBytes:])):
			records = append(records, line[prefixBytes:])
		default:
			damaged++
		}
	}
	return records, damaged
}
