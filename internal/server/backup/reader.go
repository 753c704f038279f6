package backup

import (
	"bufio"
	"bytes"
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
	switch {
	case r.lines.Err() != nil:
		return nil, damaged(r.lines.Err())
	case len(r.lines.Bytes()) > maxMark || json.Unmarshal(r.lines.Bytes(), &r.Header) != nil || r.Format != format:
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
			values, ok := decodeRow(line, width)
			if !ok || width == 0 {
				return summary, damaged(r.lines.Err())
			}
			err = row(values)
		case len(line) > maxMark || json.Unmarshal(line, &mark) != nil:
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

// decodeRow reads no more than width cells, however many the line has.
func decodeRow(line jsontext.Value, width int) (values []any, ok bool) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(line))
	_, err := decoder.ReadToken()
	values = make([]any, width)
	for i := 0; err == nil && i < width; i++ {
		var cell jsontext.Value
		if cell, err = decoder.ReadValue(); err == nil {
			values[i], err = decodeCell(cell)
		}
	}
	return values, err == nil && string(bytes.Trim(line[decoder.InputOffset():], " \t\r\n")) == "]"
}

func decodeCell(cell jsontext.Value) (any, error) {
	switch cell.Kind() {
	case 'n':
		return nil, nil
	case '"':
		var text string
		err := json.Unmarshal(cell, &text)
		return text, err
	case '{':
		var b blob
		err := json.Unmarshal(cell, &b)
		return append([]byte{}, b.Bytes...), err // empty is not null
	}
	return strconv.ParseInt(string(cell), 10, 64)
}
