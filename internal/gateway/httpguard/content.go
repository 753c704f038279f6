package httpguard

import (
	"errors"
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
	formats fieldFormats
	data    []byte
	// inflated says that data is the whole of what an encoded body holds.
	encoded, inflated bool
	// partial says that data is a piece from anywhere in the body.
	partial bool
}

// openContent inflates a body that has been read, and refuses one that could change the method.
func openContent(r *http.Request, body *intake.Body, reads toolsfile.Reads) (*content, error) {
	data, err := body.Bytes()
	c := &content{label: labelOf(r.Header), data: data}
	if err != nil || len(data) == 0 {
		return c, err
	}
	codings := codingsOf(r.Header)
	c.formats, c.encoded = c.formatsFor(r.Method, reads), len(codings) > 0
	if c.formats == (fieldFormats{}) {
		return c, nil
	}
	if err = c.checkOverride(); err == nil && c.encoded {
		err = c.inflate(codings, body)
	}
	if errors.Is(err, errUnsearched) && r.Method != http.MethodPost { // servers let no field replace another method
		return c, nil
	}
	return c, err
}
