package httpguard

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/intake"
)

// A label is what a request's Content-Type says.
type label struct {
	sent string // in lower case
	// mediaType is empty unless there is one valid Content-Type.
	mediaType, charset, boundary string
}

func labelOf(header http.Header) label {
	values := header["Content-Type"]
	l := label{sent: strings.ToLower(strings.Join(values, ","))}
	if len(values) == 1 {
		if mediaType, parameters, err := mime.ParseMediaType(values[0]); err == nil {
			l.mediaType, l.charset, l.boundary = mediaType, strings.ToLower(parameters["charset"]), parameters["boundary"]
		}
	}
	return l
}

func (l label) isUTF8() bool { return l.charset == "" || l.charset == "utf-8" || l.charset == "utf8" }

func (l label) extendsASCII() bool {
	return l.charset == "us-ascii" || l.charset == "latin1" || strings.HasPrefix(l.charset, "iso-8859-") || strings.HasPrefix(l.charset, "windows-125")
}

// content is a body as a server gets it, after any Content-Encoding.
type content struct {
	label
	data []byte
	// inflated says that data is the whole of what an encoded body holds.
	encoded, inflated bool
}

// openContent inflates a body that has been read, and refuses one that could change the method.
func openContent(r *http.Request, body *intake.Body, reads toolsfile.Reads) (*content, error) {
	data, err := body.Bytes()
	c := &content{label: labelOf(r.Header), data: data}
	if err != nil || len(data) == 0 {
		return c, err
	}
	formats := c.formats(r.Method, reads)
	encoding := strings.ToLower(strings.Join(r.Header["Content-Encoding"], ","))
	c.encoded = encoding != "" && encoding != "identity"
	if err := c.checkOverride(formats, r.Method); err != nil || !c.encoded || formats == (fieldFormats{}) {
		return c, err
	}
	c.data, c.inflated, err = inflate(encoding, data, body)
	if errors.Is(err, intake.ErrBusy) || err != nil && r.Method == http.MethodPost {
		return nil, fmt.Errorf("%w: %w", errUnsearched, err)
	}
	return c, c.checkOverride(formats, r.Method)
}

// inflate returns what can be had of a compressed body, and whether that is all.
// It measures first, to take room for it: a short body can hold a long one.
func inflate(encoding string, data []byte, body *intake.Body) (plain []byte, whole bool, err error) {
	if encoding != "gzip" && encoding != "x-gzip" && encoding != "deflate" {
		return nil, false, fmt.Errorf("its Content-Encoding is %.40q, and the gateway reads gzip and deflate", encoding)
	}
	size, broken := io.Copy(io.Discard, io.LimitReader(inflater(data), body.Limit+1))
	if size > body.Limit {
		return nil, false, fmt.Errorf("it inflates to over %d bytes", body.Limit)
	}
	if err := body.Grow(inflatedCopies * size); err != nil {
		return nil, false, err
	}
	plain = make([]byte, size)
	_, _ = io.ReadFull(inflater(data), plain) // as far as it went before
	return plain, broken == nil, nil
}

// inflatedCopies is the text, and the arguments that are made of it.
const inflatedCopies = 2

// inflater goes by the first bytes, as many servers do.
func inflater(data []byte) io.Reader {
	if r, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		return r
	}
	if r, err := zlib.NewReader(bytes.NewReader(data)); err == nil {
		return r
	}
	return flate.NewReader(bytes.NewReader(data))
}
