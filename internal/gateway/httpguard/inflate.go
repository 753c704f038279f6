package httpguard

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/mandat/mandat/internal/wire/intake"
)

const (
	// inflatedCopies is the text, and the arguments that are made of it.
	inflatedCopies = 2
	// maxWindow is the most history that a decoder of br or zstd keeps.
	maxWindow = 16 << 20
	// searchedBodies times the limit on a body is how much is searched of one that is too long to hold.
	searchedBodies           = 16
	pieceBytes, overlapBytes = 128 << 10, 2 << 10
	// maxGzipName is where compress/gzip gives up on a name or a comment. Zlib reads on.
	maxGzipName = 512
)

// inflatable are the codings that a framework undoes before it looks for _method.
var inflatable = []string{"gzip", "x-gzip", "deflate", "br", "zstd"}

func codingsOf(header http.Header) []string {
	codings := strings.FieldsFunc(strings.ToLower(strings.Join(header["Content-Encoding"], ",")), func(r rune) bool { return strings.ContainsRune(", \t", r) })
	return slices.DeleteFunc(codings, func(coding string) bool { return coding == "identity" })
}

// inflate searches what a compressed body holds, and keeps that if it is whole and
// within the limit. It measures first, to take room: a short body can hold a long one.
func (c *content) inflate(codings []string, body *intake.Body) error {
	known := slices.DeleteFunc(slices.Clone(codings), func(coding string) bool { return !slices.Contains(inflatable, coding) })
	if len(known) == 0 {
		return nil
	}
	if len(known) > 1 {
		return fmt.Errorf("%w: it is compressed more than once", errUnsearched)
	}
	sent, kept := compressed{known[0], c.data}, body.Copies*int64(len(c.data))
	defer func() { body.Keep(kept) }()
	if sent.coding == "br" || sent.coding == "zstd" {
		if err := body.Grow(maxWindow); err != nil {
			return err
		}
	}
	size, broken := io.Copy(io.Discard, io.LimitReader(sent.open(), body.Limit+1))
	if errors.Is(broken, errUnsearched) {
		return broken
	}
	if size > body.Limit {
		if body.Owner == "" { // a stranger gets no more work
			return fmt.Errorf("%w: it inflates to over %d bytes", errUnsearched, body.Limit)
		}
		return c.searchInPieces(sent.open(), searchedBodies*min(body.Limit, 1<<58))
	}
	if err := body.Grow(inflatedCopies * size); err != nil {
		return err
	}
	kept += inflatedCopies * size
	c.data = make([]byte, size)
	_, _ = io.ReadFull(sent.open(), c.data) // as far as it went before
	// The same bytes can be JSON as they stand, to a server that inflates nothing, and br or raw deflate.
	c.inflated = broken == nil && len(codings) == 1 && !startsLikeJSON(sent.data)
	return c.checkOverride()
}

// searchInPieces keeps only a piece of the text at a time.
func (c *content) searchInPieces(text io.Reader, limit int64) error {
	piece, buffer := content{label: c.label, formats: c.formats, partial: true}, make([]byte, pieceBytes)
	for carried, total := 0, int64(0); ; {
		n, end := io.ReadFull(text, buffer[carried:])
		if total += int64(n); total > limit {
			return fmt.Errorf("%w: it inflates to over %d bytes", errUnsearched, limit)
		}
		piece.data = buffer[:carried+n]
		if err := piece.checkOverride(); err != nil {
			return err
		}
		if errors.Is(end, errUnsearched) {
			return end
		}
		if end != nil {
			return nil //nolint:nilerr // no server gets more of it either
		}
		// The next piece starts at a letter if it can, lest the end of http.method pass for a name.
		tail := buffer[pieceBytes-2*overlapBytes:]
		carried = copy(buffer, tail[max(0, bytes.IndexAny(tail[:overlapBytes], "ghijklmnopqrstuvwyz")):])
	}
}

type compressed struct {
	coding string
	data   []byte
}

// open returns the text. It ends with errUnsearched where a server might read
// on, and with any other error where servers give up too.
func (c compressed) open() io.Reader {
	source := bytes.NewReader(c.data)
	switch {
	case c.coding == "br":
		return brotli.NewReader(source)
	case c.coding == "zstd":
		// With no concurrency it starts nothing that would need closing.
		text, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow))
		return &decoder{text, err, func(err error) bool {
			return !errors.Is(err, zstd.ErrMagicMismatch) && !errors.Is(err, io.ErrUnexpectedEOF)
		}}
	case bytes.HasPrefix(c.data, []byte("\x1f\x8b")): // many servers go by the first bytes
		text, err := gzip.NewReader(source)
		return &decoder{text, err, func(err error) bool {
			read := c.data[:len(c.data)-source.Len()]
			return errors.Is(err, gzip.ErrHeader) && len(read)-bytes.LastIndexByte(read, 0) > maxGzipName
		}}
	}
	if text, err := zlib.NewReader(source); err == nil {
		return text
	}
	return flate.NewReader(bytes.NewReader(c.data))
}

// A decoder is stricter than some servers' own.
type decoder struct {
	text         io.Reader
	err          error
	othersReadOn func(error) bool
}

func (d *decoder) Read(into []byte) (n int, err error) {
	if d.err == nil {
		n, d.err = d.text.Read(into)
	}
	if d.err != nil && !errors.Is(d.err, io.EOF) && d.othersReadOn(d.err) {
		return n, fmt.Errorf("%w: %w", errUnsearched, d.err)
	}
	return n, d.err
}
