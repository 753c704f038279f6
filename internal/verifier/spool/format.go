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

func appendLine(line, record []byte) []byte {
	line = hex.AppendEncode(line, binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(record)))
	return append(append(append(line, ' '), record...), '\n')
}

// parse returns a file's sound records, and counts its damaged lines. A last
// line without its end is neither: Append never accepted it.
func parse(data []byte) (records []jsontext.Value, damaged int) {
	var sound []byte
	for line := range bytes.Lines(data) {
		text, whole := bytes.CutSuffix(line, []byte("\n"))
		record := text[min(len(text), prefixBytes):]
		switch sound = appendLine(sound[:0], record); {
		case !whole:
		case len(record) > 0 && bytes.Equal(line, sound):
			records = append(records, record)
		default:
			damaged++
		}
	}
	return records, damaged
}
