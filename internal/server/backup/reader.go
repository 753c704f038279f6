package backup

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrDamaged says that a backup is not as it was written.
var ErrDamaged = errors.New("the backup is damaged or cut short")

var errForeign = errors.New("this is not a file from \"mandat backup\", or it was unpacked or copied as text")

// Reader reads a backup in bounded memory.
type Reader struct {
	Header
	lines *bufio.Scanner
	sum   hash.Hash
}

// NewReader reads the header.
func NewReader(from io.Reader) (*Reader, error) {
	unpacked, err := gzip.NewReader(from)
	if errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.EOF) {
		return nil, errForeign
	} else if err != nil {
		return nil, err
	}
	r := &Reader{lines: bufio.NewScanner(unpacked), sum: sha256.New()}
	r.lines.Buffer(nil, maxLine)
	r.lines.Scan()
	switch err := json.Unmarshal(r.lines.Bytes(), &r.Header); {
	case r.lines.Err() != nil:
		return nil, damaged(r.lines.Err())
	case err != nil || r.Format != format:
		return nil, errForeign
	case r.Version != version:
		return nil, fmt.Errorf("the backup has format version %d, and this mandat reads only %d: upgrade mandat", r.Version, version)
	}
	return r, nil
}

// Each passes on the tables, each followed by its rows. What it passed on is
// sound only if it returns nil.
func (r *Reader) Each(table func(Table) error, row func([]any) error) (Summary, error) {
	summary, width := Summary{Header: r.Header}, 0
	for r.next() {
		var mark struct {
			Table
			SHA256 string `json:"sha256"`
		}
		var err error
		switch line := jsontext.Value(r.lines.Bytes()); {
		case line.Kind() == '[':
			summary.Rows++
			values, ok := decodeRow(line)
			if !ok || len(values) != width || width == 0 {
				return summary, damaged(r.lines.Err())
			}
			err = row(values)
		case json.Unmarshal(line, &mark) != nil:
			return summary, damaged(r.lines.Err())
		case mark.SHA256 == "":
			width, err = len(mark.Columns), table(mark.Table)
		default:
			summary.SHA256 = hex.EncodeToString(r.sum.Sum(nil))
			if mark.SHA256 != summary.SHA256 || r.lines.Scan() || r.lines.Err() != nil {
				return summary, damaged(r.lines.Err())
			}
			return summary, nil
		}
		if err != nil {
			return summary, err
		}
	}
	return summary, damaged(cmp.Or(r.lines.Err(), io.ErrUnexpectedEOF))
}

// next adds the current line to the checksum, and reads another.
func (r *Reader) next() bool {
	r.sum.Write(r.lines.Bytes())
	r.sum.Write([]byte{'\n'})
	return r.lines.Scan()
}

func damaged(cause error) error {
	if cause == nil {
		return ErrDamaged
	}
	return fmt.Errorf("%w: %w", ErrDamaged, cause)
}

func decodeRow(line []byte) (values []any, ok bool) {
	var cells []jsontext.Value
	err := json.Unmarshal(line, &cells)
	values = make([]any, len(cells))
	for i := 0; err == nil && i < len(cells); i++ {
		switch cell := cells[i]; cell.Kind() {
		case 'n':
		case '"':
			var text string
			err = json.Unmarshal(cell, &text)
			values[i] = text
		case '{':
			var b blob
			err = json.Unmarshal(cell, &b)
			values[i] = append([]byte{}, b.Bytes...) // empty is not null
		default:
			values[i], err = strconv.ParseInt(string(cell), 10, 64)
		}
	}
	return values, err == nil
}
