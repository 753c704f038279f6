package httpguard

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/intake"
)

const (
	formType, textType = "application/x-www-form-urlencoded", "text/plain"
	// rewrittenCopies is the room for a body that is written again as JSON to be judged.
	rewrittenCopies = 4
	byteOrderMark   = "\uFEFF"
)

func (r *readings) readBody(body *intake.Body, supervised bool) (err error) {
	if label := labelOf(r.from.Header); label.mediaType == formType || label.mediaType == textType || len(r.doubts()) > 0 {
		body.Copies = rewrittenCopies
	}
	head := appendName(openArguments(r.targets[0], r.query.readings[0]), "body")
	if r.inPlace, err = body.After(head); err != nil {
		return err // the verifier words it
	}
	r.sent.body = r.inPlace[len(head):]
	content, err := openContent(r.from, body, r.Tools.Reads)
	switch {
	case err != nil:
		return err
	case supervised && content.inflated && len(head)+len(content.data) >= api.MaxSupervisedArgs:
		r.body = unreadBody("inflates to more than the authority reads")
	default:
		r.body = content.read(r.Tools.Reads)
	}
	return nil
}

// read returns the readings of a body.
func (c *content) read(reads toolsfile.Reads) (p part) {
	isJSON := reads.Body == "json" || c.mediaType == "application/json" || strings.HasSuffix(c.mediaType, "+json")
	switch {
	case len(c.data) == 0 && !c.encoded:
		return part{readings: []reading{{}}}
	case c.mediaType == "" && c.sent != "" && !isJSON,
		isJSON && reads.Body == "" && (strings.Contains(c.sent, "urlencoded") || strings.Contains(c.sent, "multipart")):
		return unreadBody("needs one valid Content-Type")
	case !isJSON && c.mediaType != formType && (c.mediaType != textType || !c.isUTF8() || !utf8.Valid(c.data)) && !c.encoded:
		return part{readings: []reading{unread}} // an upload
	// A server that inflates nothing finds no JSON in those bytes, but may find a form's fields.
	case c.encoded && (!c.inflated || !isJSON):
		return unreadBody("has a Content-Encoding, which is read only for JSON that inflates within the limit on a body")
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
	problem := strictjson.Check(c.data)
	if problem == nil {
		return part{readings: []reading{{c.data, string(c.data) == null}}}
	}
	for _, value := range strictjson.Values(bytes.TrimPrefix(c.data, []byte(byteOrderMark)), maxReadings) {
		sound := strictjson.Sound(value)
		p.readings = append(p.readings, reading{sound, !bytes.Equal(sound, value)})
	}
	if p.readings == nil {
		p.readings = []reading{unread}
	}
	if len(p.readings) > 1 || p.readings[0].unread { // a byte order mark alone leaves no doubt
		p.doubts.add("the body is not plain JSON: "+problem.Error(), "")
	}
	return p
}
