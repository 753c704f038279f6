package httpguard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/urlpath"
)

// Frameworks let these replace the method or the path that was checked.
var overrideHeaders = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Method",
	"X-Original-Url", "X-Original-Uri", "X-Rewrite-Url",
}

var (
	errMethodField = errors.New("has a field that could change the method")
	errUnsearched  = errors.New("the body cannot be searched for a method override")
)

// fieldFormats are those in which some server may look for fields in a body.
// The searches are lenient, since what is malformed here may be whole to it.
type fieldFormats struct{ form, json, multipart bool }

func (l label) formatsFor(method string, reads toolsfile.Reads) fieldFormats {
	mediaType, _, _ := strings.Cut(l.sent, ";")
	form := strings.Contains(l.sent, "urlencoded") || strings.TrimSpace(mediaType) == "" && method == http.MethodPost // as Rack does
	return fieldFormats{form, form || reads.Body == "json" || strings.Contains(l.sent, "json"), strings.Contains(l.sent, "multipart")}
}

// checkOverride refuses a body that could change the method.
func (c *content) checkOverride() error {
	switch {
	case c.overrides():
		return fmt.Errorf("the body %w", errMethodField)
	case c.mayHideNames():
		return fmt.Errorf("%w: the gateway does not know its charset", errUnsearched)
	}
	return nil
}

func (c *content) overrides() bool {
	in := c.formats
	if c.mayBeWide() { // this leaves the ASCII of UTF-16 and UTF-32
		narrow := bytes.ReplaceAll(c.data, []byte{0}, nil)
		if in.form && formOverrides(narrow) || in.json && hasMethodMember(narrow) {
			return true
		}
	}
	return in.form && formOverrides(c.data) || in.multipart && c.partsOverride() ||
		in.json && hasMethodMember(c.data) && (c.partial || mayBeAtTop(c.data))
}

func (c *content) mayBeWide() bool {
	telling := c.data
	if !c.partial && !strings.Contains(c.sent, "utf-16") {
		telling = telling[:min(len(telling), 4)]
	}
	return bytes.IndexByte(telling, 0) >= 0
}

// searchableCharset is one in which a name's letters have their ASCII bytes.
var searchableCharset = lazy.Regexp(
	`charset="?(utf-?8|utf-(16|32)([lb]e)?|(us-)?ascii|latin-?\d|iso-?8859-\d+|(windows-|cp)125\d|koi8-[ru]|shift[-_]jis|euc-(jp|kr)|gb(k|2312|18030)|big5)"?\s*(;|,|$)`)

// mayHideNames reports a body in another charset, such as UTF-7, unless it has
// nothing that could start an escape there.
func (c *content) mayHideNames() bool {
	if stated := strings.Count(c.sent, "charset"); stated == 0 || stated == 1 && c.charset == "utf-8" || stated == len(searchableCharset().FindAllString(c.sent, -1)) {
		return false
	}
	return bytes.ContainsFunc(c.data, func(r rune) bool {
		return r < ' ' && r != '\n' && r != '\r' || r >= '~' || strings.ContainsRune(`+&\%`, r)
	})
}

func overridesMethod(name []byte) bool {
	if bytes.IndexByte(name, '%') < 0 && !mentionsMethod(name) {
		return false
	}
	decoded := urlpath.Unescape(strings.ReplaceAll(string(name), "+", " "))
	beforeNUL, _, _ := strings.Cut(decoded, "\x00")
	return isOverride(beforeNUL) || isOverride(strings.ReplaceAll(decoded, "\x00", "")) // as PHP reads it, and UTF-16
}

func isOverride(name string) bool {
	name = fold(stem(strings.Trim(name, byteOrderMark+"\uFFFD? \t\r\n")))
	return name == "_method" || name == "x-http-method-override" || name == "$httpmethod"
}

// mentionsMethod spares the work for nearly every name.
func mentionsMethod(text []byte) bool {
	const word = "method"
	for i := 0; i+len(word) <= len(text); i++ {
		if text[i]|0x20 == 'm' && bytes.EqualFold(text[i:i+len(word)], []byte(word)) {
			return true
		}
	}
	return false
}

func formOverrides(form []byte) bool {
	for pair := range bytes.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		if name, _, _ := bytes.Cut(pair, []byte("=")); overridesMethod(name) {
			return true
		}
	}
	return false
}

// methodName is _method in any spelling that JSON allows.
var methodName = lazy.Regexp(`(?i)^(_|\\u005f)(m|\\u00[46]d)(e|\\u00[46]5)(t|\\u00[57]4)(h|\\u00[46]8)(o|\\u00[46]f)(d|\\u00[46]4)$`)

// hasMethodMember finds that name at any depth, and in malformed JSON too.
func hasMethodMember(data []byte) bool {
	named := false
	for word := range bytes.SplitSeq(data, []byte(`"`)) {
		if named && bytes.HasPrefix(bytes.TrimSpace(word), []byte(":")) {
			return true
		}
		if named && len(word) > overlapBytes/8 && len(bytes.TrimSpace(word)) == 0 { // the colon may be in a later piece
			return true
		}
		named = len(word) >= len("_method") && (word[0] == '_' || word[0] == '\\') && methodName().Match(word)
	}
	return false
}

// mayBeAtTop looks for _method where Laravel and Express take it from. In
// malformed JSON, it cannot tell where the top is.
func mayBeAtTop(data []byte) bool {
	decoder := strictjson.Open(bytes.TrimPrefix(data, []byte(byteOrderMark)), strictjson.Lenient)
	defer decoder.Close()
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return !errors.Is(err, io.EOF)
		}
		if decoder.StackDepth() != 1 || token.Kind() != '"' {
			continue
		}
		if kind, read := decoder.StackIndex(1); kind == '{' && read%2 == 1 && strings.EqualFold(token.String(), "_method") {
			return true
		}
	}
}

// partsOverride searches the head of each part, and keeps nothing of it. Where
// servers may differ over the boundary, all of the body is a head.
func (c *content) partsOverride() bool {
	named := strings.Count(c.sent, "boundary") - strings.Count(strings.ToLower(c.boundary), "boundary")
	if c.boundary == "" || named != 1 || strings.ContainsAny(c.sent, `\,*`) {
		return headOverrides(c.data, new([]byte))
	}
	var scratch []byte
	for part := range bytes.SplitSeq(c.data, []byte("--"+c.boundary)) {
		if head, _, _ := bytes.Cut(part, []byte("\r\n\r\n")); headOverrides(head, &scratch) {
			return true
		}
	}
	return false
}

// headOverrides looks at all that a server might take for a part's name, since
// they differ over repeated, escaped, extended and folded parameters.
func headOverrides(head []byte, scratch *[]byte) bool {
	for _, skipped := range []string{`\`, "\\\r\n"} {
		text := slices.Grow((*scratch)[:0], len(head))
		for _, c := range head {
			if strings.IndexByte(skipped, c) < 0 {
				text = append(text, c)
			}
		}
		*scratch = text
		if (mentionsMethod(text) || bytes.ContainsAny(text, "%*")) && wordsOverride(text) {
			return true
		}
	}
	return false
}

func wordsOverride(head []byte) bool {
	for word := range bytes.FieldsFuncSeq(head, isWordEnd) {
		inPieces := bytes.EqualFold(bytes.Trim(word, " \t*"), []byte("name*0"))
		if inPieces || overridesMethod(word) {
			return true
		}
	}
	return false
}

func isWordEnd(r rune) bool { return strings.ContainsRune(";=\"':\r\n", r) }
