package differential

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"
)

const (
	jsonLabel      = "Content-Type: application/json"
	formLabel      = "Content-Type: application/x-www-form-urlencoded"
	multipartLabel = "Content-Type: multipart/form-data; boundary=edge"
)

var (
	slashes = []string{"//", "//", "///", "%2F", "%2f", "%252F", `\`, "%5C", "%255c", ";/", ";v=1/", "/;/", "/./", "%c0%af", "%EF%BC%8F"}
	dots    = []string{"..", "..", ".", "%2e%2e", ".%2E", "%2e", "%252e%252e", "..;", "..;v=1", "..%3B", "..%20", "..%00", "..%09", "...", "%c0%ae%c0%ae"}
	// marks end, split or vanish from a text in some server.
	marks = []string{
		";", ";v=1", "%3B", "%3Bv=1", "#", "#x", "%23", "%3F", "%3Fx=1", "%00", "%0A", "%0D%0A", "%09", "%20", "+", "%2B", ".", ",", ":", "@", "*",
		"%", "%zz", "%25", "%2525", "%u0041", "%ff", "%C2%A0", "%EF%BB%BF", "\xa0", "\x85", "é", "%C3%A9", "e%CC%81",
		"[", "]", "[]", "]=", "%5D=", "|", "^", "{", "}", `"`, "'", "`", "(", "!", "$", "~", "=", "%26", "%3D", `\`,
	}
	labels = []string{
		jsonLabel, jsonLabel + "; charset=utf-8", jsonLabel + ";charset=UTF-8", jsonLabel + "; charset=utf-16le",
		jsonLabel + "; charset=utf-8; charset=latin1", jsonLabel + ";", jsonLabel + ", application/x-www-form-urlencoded", "content-type: Application/JSON",
		formLabel, formLabel + "; charset=UTF-8", formLabel + "; charset=iso-8859-1", formLabel + "+json", formLabel + ", application/json", formLabel + "; x=application/json",
		"Content-Type: application/vnd.api+json", "Content-Type: application/x-ndjson", "Content-Type: text/plain", `Content-Type: text/plain;  Charset="latin1"`,
		"Content-Type: application/octet-stream", "Content-Type: json", "Content-Type:", multipartLabel, "Content-Type: multipart/form-data",
	}
	overrideHeaders = []string{"X-HTTP-Method-Override: DELETE", "x-http-method-override: delete", "X_HTTP_Method_Override: DELETE", "X-HTTP-Method: DELETE", "X-Method-Override: DELETE"}
	overrideFields  = []string{"_method=DELETE", "%5Fmethod=DELETE", "_m%65thod=delete", "_method[]=DELETE", "_method%5B0%5D=DELETE", "[_method]=DELETE"}
	overrideMembers = []string{`"_method":"DELETE"`, `"\u005fmethod":"DELETE"`, `"_method" : ["DELETE"]`}
)

// respell writes one byte of a text in another way.
func (d dice) respell(text string) string {
	if text == "" {
		return text
	}
	i := d.IntN(len(text))
	c := text[i : i+1]
	return text[:i] + d.pick(fmt.Sprintf("%%%X", c), fmt.Sprintf("%%%x", c), fmt.Sprintf("%%25%X", c), strings.ToUpper(c)) + text[i+1:]
}

// mark puts a mark in a text, mostly at its end.
func (d dice) mark(text string) string {
	at := []int{0, d.IntN(len(text) + 1), len(text), len(text), len(text)}[d.IntN(5)]
	return text[:at] + d.pick(marks...) + text[at:]
}

func (d dice) compress(r request) request {
	var packed bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&packed)
	encoding := d.pick("gzip", "GZIP", "deflate")
	if encoding == "deflate" {
		w = zlib.NewWriter(&packed)
	}
	sure(io.WriteString(w, r.body))
	_ = w.Close()
	r.body = packed.String()
	return r.with("Content-Encoding: " + encoding)
}

// inCharset writes a JSON body in another charset that Express reads.
func (d dice) inCharset(r request) request {
	charset := d.pick("utf-7", `"UTF-7"`, "utf--7", "utf-7-imap", "utf-8; charset=utf-7", "utf-16le", "utf-16", "utf-_16")
	switch {
	case strings.Contains(charset, "16"):
		r.body = inUTF16(d.pick("", "\ufeff") + r.body)
	case strings.Contains(charset, "imap"):
		r.body = strings.NewReplacer("_", "&AF8-", "'", "&ACI-").Replace(r.body)
	default: // an apostrophe becomes a quote, and a plus before a quote is nothing
		r.body = strings.NewReplacer("_", d.pick("_", "+AF8-"), "'", "+ACI-", `d"`, d.pick(`d"`, `d+"`)).Replace(r.body)
	}
	r.headers = []string{jsonLabel + "; charset=" + charset}
	return r
}

func inUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

// inParts writes name=value fields as a multipart body.
func inParts(fields []string) string {
	var body strings.Builder
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		fmt.Fprintf(&body, "--edge\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", name, value)
	}
	return body.String() + "--edge--\r\n"
}

func object(members []string) string { return "{" + strings.Join(members, ",") + "}" }
