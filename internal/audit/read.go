package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	// maxLineBytes is above a stop's confirmation by 100,000 processes.
	maxLineBytes = 16 << 20
	// maxBlankLines in a row are more than any editor leaves.
	maxBlankLines = 1000
	chunkBytes    = 1 << 20
	chunkLines    = 1024
)

type rawLine struct {
	number int64
	text   []byte
}

// reader takes a file as editors and shells leave it: with a byte order mark,
// in UTF-16, with CRLF or blank lines, or a receipt indented.
type reader struct {
	lines  *bufio.Scanner
	number int64
	blank  int // lines in a row
}

func newReader(file io.Reader) *reader {
	lines := bufio.NewScanner(textfile.Stream(file))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	return &reader{lines: lines}
}

// next returns some lines, and none at the end.
func (r *reader) next() (chunk []rawLine, err error) {
	for size := 0; size < chunkBytes && len(chunk) < chunkLines && r.scan(); {
		line := rawLine{r.number, bytes.Clone(bytes.TrimSpace(r.lines.Bytes()))}
		if string(line.text) == "{" {
			line.text = r.indented()
		}
		if len(line.text) > 0 {
			chunk, size = append(chunk, line), size+len(line.text)
		}
	}
	switch err = r.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		err = problem(r.number+1, "the line is over %d bytes", maxLineBytes)
	case r.blank > maxBlankLines:
		err = problem(r.number, "more than %d lines in a row are blank", maxBlankLines)
	}
	return chunk, err
}

// scan reads a line, unless too many were blank: those fill no chunk, so they could go on for ever.
func (r *reader) scan() bool {
	if r.blank > maxBlankLines || !r.lines.Scan() {
		return false
	}
	r.number++
	if r.blank++; len(bytes.TrimSpace(r.lines.Bytes())) > 0 {
		r.blank = 0
	}
	return true
}

// indented joins the rest of an object whose closing brace has a line to itself.
func (r *reader) indented() []byte {
	text := jsontext.Value("{")
	for len(text) < maxLineBytes && r.scan() {
		if text = append(text, r.lines.Bytes()...); bytes.HasPrefix(r.lines.Bytes(), []byte("}")) {
			break
		}
	}
	_ = text.Compact() // parseLine reports what is malformed
	return text
}

func parseLine(text []byte) (line event.Line, err error) {
	if bytes.HasPrefix(text, []byte("\x1f\x8b")) {
		return line, errors.New("not a line of an export or a receipt: this is gzip, so a backup, or a file to unpack first")
	}
	if err := json.Unmarshal(text, &line, json.RejectUnknownMembers(true)); err != nil {
		return line, fmt.Errorf("not a line of an export or a receipt: %s", api.DescribeJSONError(err))
	}
	signed, indexed := line.Checkpoint != "", line.Index != nil
	switch {
	case signed && line.Version != event.Version:
		return line, fmt.Errorf("the format has version %d, and this mandat reads version %d", line.Version, event.Version)
	case !signed && (!indexed || line.Version != 0 || line.Inclusion != nil),
		signed && (line.Tree != "" || (indexed && line.Entry == nil)),
		!indexed && (line.Hash != "" || line.Entry != nil || line.Inclusion != nil):
		return line, errors.New("neither an entry, a checkpoint nor a receipt")
	}
	return line, nil
}

var errNoCheckpoint = errors.New("it does not end in a checkpoint")

// LastCheckpoint opens the checkpoint that ends a file: an export, a receipt,
// or a checkpoint alone.
func LastCheckpoint(file io.Reader) (Checkpoint, error) {
	var last event.Line
	for r := newReader(file); ; {
		chunk, err := r.next()
		if err != nil {
			return Checkpoint{}, err
		}
		if len(chunk) == 0 {
			break
		}
		// One line of each chunk is enough to give up on a file of another kind.
		if last, err = parseLine(chunk[len(chunk)-1].text); err != nil {
			return Checkpoint{}, errNoCheckpoint
		}
	}
	if last.Checkpoint == "" {
		return Checkpoint{}, errNoCheckpoint
	}
	return OpenCheckpoint(last.Checkpoint)
}
