// Package backup is the format of a backup: gzip over lines of JSON.
//
//	{"format":"mandat-backup","version":1,"schema":5,"taken":"..."}
//	{"table":"state","columns":["id","generation",...]}
//	[1,1767225600000,...]     a row: null, whole numbers, text and {"base64":...}
//	{"sha256":"..."}          of all the lines before it
//
// The checksum shows damage, not tampering: whoever can write a backup can
// enrol an admin.
package backup

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	format  = "mandat-backup"
	version = 1
	// maxLine bounds a row. The longest holds one call's arguments, of up to 4 MiB.
	maxLine = 64 << 20
	// maxMark bounds a line that is no row: the header, a table's columns or the checksum.
	maxMark = 64 << 10
)

// Header opens a backup.
type Header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Schema is the number of the database's last migration.
	Schema int64     `json:"schema"`
	Taken  time.Time `json:"taken"`
}

// Summary describes a whole backup.
type Summary struct {
	Header
	Rows   int64  `json:"rows"`
	SHA256 string `json:"sha256"`
}

// Table opens the rows of one table.
type Table struct {
	Name    string   `json:"table"`
	Columns []string `json:"columns"`
}

type trailer struct {
	SHA256 string `json:"sha256"`
}

type blob struct {
	Bytes []byte `json:"base64"`
}

// Writer writes a backup in bounded memory. Its first error is Close's.
type Writer struct {
	summary Summary
	buffer  *bufio.Writer
	packer  *gzip.Writer
	sum     hash.Hash
	err     error
}

// NewWriter begins a backup of a schema.
func NewWriter(to io.Writer, schema int64, taken time.Time) *Writer {
	w := &Writer{buffer: bufio.NewWriterSize(to, 1<<16), sum: sha256.New()}
	// The database is held to one snapshot meanwhile, so speed comes first.
	w.packer, w.err = gzip.NewWriterLevel(w.buffer, gzip.BestSpeed)
	w.summary.Header = Header{format, version, schema, taken.UTC().Truncate(time.Millisecond)}
	w.line(w.summary.Header)
	return w
}

// Table begins a table.
func (w *Writer) Table(t Table) { w.line(t) }

// Row adds a row of nil, int64, string and []byte. It may change values.
func (w *Writer) Row(values []any) error {
	for i, value := range values {
		switch value := value.(type) {
		case nil, int64, string:
		case []byte:
			values[i] = blob{value}
		default:
			w.err = fmt.Errorf("a backup cannot hold a %T", value)
		}
	}
	w.summary.Rows++
	w.line(values)
	return w.err
}

// Close completes the backup. Without it, a reader refuses the file.
func (w *Writer) Close() (Summary, error) {
	w.summary.SHA256 = hex.EncodeToString(w.sum.Sum(nil))
	if w.line(trailer{w.summary.SHA256}); w.err == nil {
		w.err = w.packer.Close()
	}
	if w.err == nil {
		w.err = w.buffer.Flush()
	}
	return w.summary, w.err
}

func (w *Writer) line(value any) {
	if w.err != nil {
		return
	}
	line, err := json.Marshal(value)
	if err == nil && len(line) >= maxLine {
		err = fmt.Errorf("a row is over %d bytes", maxLine)
	}
	if w.err = err; err == nil {
		line = append(line, '\n')
		w.sum.Write(line)
		_, w.err = w.packer.Write(line)
	}
}
