package httpguard

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/intake"
)

const (
	formType, textType = "application/x-www-form-urlencoded", "text/plain"
	// rewrittenCopies is the room for a body that is written again as JSON to be judged.
	rewrittenCopies = 4
	byteOrderMark   = "\uFEFF"

	// How far the objects in doubtful JSON are searched for the members that are sound.
	maxSearchedDepth, maxSearchedMembers = 4, 1000
)

func (r *readings) readBody(body *intake.Body) (err error) {
	if label := labelOf(r.from.Header); label.mediaType == formType || label.mediaType == textType || len(r.doubts()) > 0 {
		body.Copies = rewrittenCopies
	}
	head := appendName(openArguments(r.targets[0], r.query.readings[0]), "body")
	if r.inPlace, err = body.After(head); err != nil {
		return err // the verifier words it
	}
	r.sent.body = r.inPlace[len(head):]
	content, err := openContent(r.from, body, r.Tools.Reads)
	if err == nil {
		r.body = content.read(r.Tools.Reads)
	}
	return err
}

// read returns the readings of a body.
func (c *content) read(reads toolsfile.Reads) (p part) {
	isJSON := reads.Body == "json" || c.mediaType == "application/json" || strings.HasSuffix(c.mediaType, "+json")
	switch {
	case len(c.data) == 0 && !c.encoded:
		return part{readings: []reading{{}}}
	case c.mediaType == "" && c.sent != "" && !isJSON:
		return unreadBody("needs one valid Content-Type")
	case !isJSON && c.mediaType != formType && (c.mediaType != textType || !c.isUTF8() || !utf8.Valid(c.data)) && !c.encoded:
		return part{readings: []reading{unread}} // an upload
	// A server that inflates nothing finds no JSON in those bytes, but may find a form's fields.
	case c.encoded && (!c.inflated || !isJSON):
		return unreadBody("has a Content-Encoding, which is read only for JSON in gzip or deflate")
	case isJSON:
		p = c.readJSON()
	case c.mediaType == formType:
		p = c.readForm(reads)
	default:
		return part{readings: []reading{{json: appendString(nil, c.data)}}}
	}
	inCharset := func(r reading) bool { return c.isUTF8() || c.extendsASCII() && isASCII(r.json) }
	if slices.ContainsFunc(p.readings, func(r reading) bool { return !inCharset(r) }) {
		return unreadBody("is not in UTF-8")
	}
	return p
}

func unreadBody(cause string) part {
	return part{[]reading{unread}, doubts{{cause: "the body " + cause}}}
}

func isASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// readForm also reads as JSON what starts like it, since curl labels all as a
// form, and many APIs pay no heed.
func (c *content) readForm(reads toolsfile.Reads) part {
	p := readFields("the body", string(c.data), reads)
	if reads.Body == "" && startsLikeJSON(c.data) {
		p.doubts = doubts{{"the body looks like JSON, but its Content-Type says that it is a form", "body: json or labelled"}}
		p.readings = append(c.readJSON().readings, p.readings...)
	}
	return p
}

func startsLikeJSON(data []byte) bool {
	data = bytes.TrimLeft(data, byteOrderMark+" \t\r\n")
	return len(data) > 0 && strings.IndexByte(`{["/`, data[0]) >= 0 // some parsers allow a comment
}

// readJSON has a reading for each value: a server may take the first, the last or all.
func (c *content) readJSON() (p part) {
	problem := c.checkJSON()
	if problem == nil {
		return part{readings: []reading{{c.data, string(c.data) == null}}}
	}
	data := bytes.TrimPrefix(c.data, []byte(byteOrderMark))
	decoder := lenientDecoder(data)
	for len(p.readings) == 0 || len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n")) > 0 {
		value, err := nextValue(decoder, data)
		if err != nil || len(p.readings) == maxReadings {
			return unreadBody("is not plain JSON: " + problem.Error())
		}
		sound := soundParts(value, maxSearchedDepth)
		p.readings = append(p.readings, reading{sound, !bytes.Equal(sound, value)})
	}
	if len(p.readings) > 1 || p.readings[0].unread {
		p.doubts.add("the body is not plain JSON: "+problem.Error(), "")
	}
	return p
}

func lenientDecoder(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// nextValue returns the next value as a part of data, which the decoder reads.
func nextValue(decoder *jsontext.Decoder, data []byte) ([]byte, error) {
	value, err := decoder.ReadValue()
	end := int(decoder.InputOffset())
	return data[end-len(value) : end], err
}

// soundParts puts a null in the place of what two parsers could read differently,
// such as an object with HTTP_PROXY and http_proxy.
func soundParts(value []byte, depth int) []byte {
	if strictjson.Check(value) == nil {
		return value
	}
	decoder := lenientDecoder(value)
	if first, _ := decoder.ReadToken(); first.Kind() != '{' || depth == 0 {
		return unread.json
	}
	object := []byte{'{'}
	for members := 0; decoder.PeekKind() == '"'; members++ {
		name, _ := nextValue(decoder, value) // the caller has read all of it
		member, _ := nextValue(decoder, value)
		if members == maxSearchedMembers {
			return unread.json
		}
		object = append(append(append(append(object, name...), ':'), soundParts(member, depth-1)...), ',')
	}
	if object[len(object)-1] = '}'; strictjson.Check(object) != nil {
		return unread.json
	}
	return object
}
