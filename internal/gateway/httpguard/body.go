package httpguard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/intake"
)

// Bodies of these types are written again as JSON to be judged, which takes more room.
const (
	formType, textType = "application/x-www-form-urlencoded", "text/plain"
	rewrittenCopies    = 4
)

// opaque stands for a body that cannot be judged. It passes a grant that sets
// no limit on the body, and fails every keyword.
var opaque = jsontext.Value("null")

// readBody completes a call's arguments with the body, and describes one that is opaque.
func (r *request) readBody(from *http.Request, body *intake.Body, open []byte) (args []byte, unchecked string, err error) {
	if mediaType, _, _ := mime.ParseMediaType(from.Header.Get("Content-Type")); mediaType == formType || mediaType == textType {
		body.Copies = rewrittenCopies
	}
	head := appendName(open, "body")
	whole, err := body.After(head)
	if err != nil {
		return nil, "", err // the verifier words it
	}
	switch encoding := strings.Join(from.Header["Content-Encoding"], ","); {
	case len(whole) == len(head):
		return append(open, '}'), "", nil
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return nil, "", errors.New("the body has a Content-Encoding; send it uncompressed")
	}
	r.body = whole[len(head):]
	value, err := r.judgeBody(from.Header["Content-Type"])
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("the body %w", err)
	case value == nil: // a form without fields
		return append(open, '}'), "", nil
	case bytes.Equal(value, opaque):
		unchecked = r.describeBody()
	case bytes.Equal(value, whole[len(head):]): // JSON is in its place already
		return append(whole, '}'), "", nil
	}
	return slices.Concat(head, value, []byte("}")), unchecked, nil
}

// judgeBody reads the body as its type says. Its errors complete "the body …".
func (r *request) judgeBody(contentTypes []string) (jsontext.Value, error) {
	if len(contentTypes) == 0 {
		// Some servers read a body without a type as a form.
		r.contentType = "application/octet-stream"
		return opaque, nil
	}
	mediaType, parameters, err := mime.ParseMediaType(contentTypes[0])
	if err != nil || len(contentTypes) > 1 {
		return nil, errors.New("needs one valid Content-Type")
	}
	r.contentType = mime.FormatMediaType(mediaType, parameters)
	charset := strings.ToLower(parameters["charset"])
	isUTF8 := charset == "" || charset == "utf-8" || charset == "utf8"
	isJSON := mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
	isForm := mediaType == formType
	switch {
	case (isJSON || isForm) && !isUTF8:
		return nil, errors.New("must be in UTF-8")
	case isJSON:
		return r.body, checkJSON(r.body)
	case isForm:
		form, err := parseFields(string(r.body))
		r.body = []byte(form.encode())
		return form.json(), err
	case strings.HasPrefix(mediaType, "multipart/"):
		return opaque, checkParts(r.body, parameters["boundary"])
	case mediaType == textType && isUTF8 && utf8.Valid(r.body):
		return appendString(nil, r.body), nil
	}
	return opaque, nil
}

// checkJSON also keeps a body from adding arguments to the object around it.
func checkJSON(body []byte) error {
	if err := strictjson.Check(body); err != nil {
		return fmt.Errorf("is refused: %w", err)
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body))
	if first, err := decoder.ReadToken(); err != nil || first.Kind() != '{' {
		return err
	}
	for decoder.PeekKind() == '"' {
		name, err := decoder.ReadToken()
		if err == nil && overridesMethod(name.String()) {
			return errMethodField
		}
		if err != nil || decoder.SkipValue() != nil {
			return errors.New("is not valid JSON")
		}
	}
	return nil
}

func checkParts(body []byte, boundary string) error {
	for parts := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		part, err := parts.NextRawPart()
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped EOF means that the body was cut short
			return nil
		case err != nil:
			return errors.New("is not valid multipart")
		case len(partNames(part.Header)) > maxPartNames:
			return fmt.Errorf("has a part whose Content-Disposition is over %d bytes", maxPartNames)
		case overridesMethod(part.FormName()) || mayOverrideMethod(part.Header):
			return errMethodField
		}
	}
}

// maxPartNames is far above a field's name and a file's.
const maxPartNames = 8 << 10

func partNames(header textproto.MIMEHeader) string {
	return strings.Join(slices.Concat(header["Content-Disposition"], header["Content-Id"]), ";")
}

// mayOverrideMethod looks at all that a server might take for a part's name, since
// they differ over repeated, escaped and extended parameters.
func mayOverrideMethod(header textproto.MIMEHeader) bool {
	words := strings.FieldsFunc(strings.ReplaceAll(partNames(header), `\`, ""), func(r rune) bool { return strings.ContainsRune(`;="'`, r) })
	return slices.ContainsFunc(words, func(word string) bool { return overridesMethod(strings.TrimSpace(word)) })
}
