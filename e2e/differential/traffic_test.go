package differential

import (
	"strings"
)

// This file makes harmless traffic of every spelling. Only a path may be one to refuse.

func (d dice) word() string {
	word := d.pick("v1", "Users", "group%2Fapp", "libstdc%2B%2B.rpm", "a.b", ".well-known", "a..b", "%7Euser", "2026-01-01T00:00:00Z", "HTTP_PROXY", "http_proxy", "payment_method")
	switch d.IntN(4) {
	case 0:
		return d.mark(word)
	case 1:
		return d.respell(word)
	}
	return word
}

func (d dice) anyPath() string {
	path := d.pick("/", "/", "/", "/", "//") + d.word()
	for range d.IntN(4) {
		path += d.pick("/", "/", d.pick(slashes...))
		if d.oneIn(12) {
			path += d.pick(dots...)
		} else {
			path += d.word()
		}
	}
	return d.pick(path, path, path, path, path, path, path+"/", "/")
}

func (d dice) anyFields() []string {
	return d.several(4, func() string {
		name := d.pick("a", "A", "a[]", "a[x]", "a.b", "a_b", "", "+a", "method", "$filter", d.word())
		return name + d.pick("", "=", "=go;http", "=C++", "=../..", "=a=b", "=/x?y", "=100%", "="+d.word(), "="+d.word())
	})
}

func (d dice) anyForm() string {
	if d.oneIn(40) {
		return strings.Repeat("id=1&", 1200)
	}
	return strings.Join(d.anyFields(), d.pick("&", "&", "&", "&&", ";"))
}

func (d dice) anyQuery() string {
	return d.pick("", "?", "?"+d.anyForm(), "?"+d.anyForm(), "?"+d.anyForm())
}

func (d dice) anyJSON() string {
	return object(d.several(4, func() string {
		return d.pick(`"a"`, `"A"`, `"\u0061"`, `"HTTP_PROXY"`, `"http_proxy"`, `""`, `"payment_method"`) + d.pick(":", " : ", ":\r\n\t") + d.pick(
			`"C++ build"`, `"a&b=c;d"`, `"100%"`, `"\ud800"`, "\"\xff\"", `"\/é\u00e9"`,
			"1.0", "1e400", "-0", "12345678901234567890123", "NaN", "null", "[1, 2,]", strings.Repeat("[", 200)+strings.Repeat("]", 200))
	}))
}

func (d dice) anyBody(r request) request {
	if d.oneIn(20) { // these only look like an override
		i := d.IntN(3)
		r.body = []string{`{"a":"_method","b":{"_method":"GET"}}`, "a=_method&b[_method]=GET", inParts([]string{"a=_method"})}[i]
		return r.with([]string{jsonLabel, formLabel, multipartLabel}[i])
	}
	noise := make([]byte, d.IntN(1<<d.IntN(18)))
	for i := range noise {
		noise[i] = byte(d.Uint32())
	}
	r.body = d.pick("", "null", d.anyJSON(), d.anyJSON(), d.anyJSON()+"\n"+d.anyJSON()+"\n", "\ufeff"+d.anyJSON(), inUTF16(d.anyJSON()),
		d.anyForm(), d.anyForm(), inParts(d.anyFields()), strings.TrimSuffix(inParts(d.anyFields()), "--edge--\r\n"), "<a>b</a>\r\n", string(noise))
	for range []int{0, 1, 1, 1, 1, 1, 1, 2}[d.IntN(8)] {
		r = r.with(d.pick(jsonLabel, formLabel, d.pick(labels...), d.pick(labels...)))
	}
	if d.oneIn(8) {
		r = d.compress(r)
	}
	r.chunked = d.oneIn(6)
	return r
}

func (d dice) anyHeaders() []string {
	return d.several(5, func() string {
		if d.oneIn(4) {
			return d.forgedHeader()
		}
		return d.pick(
			"client_id: 7", "X.Trace: 1", "x-lower: a", "X-UPPER:b", "X-Twice: 1", "X-Twice: 2", "x_twice: 3", "X-Empty:", "X-Spaces: a  \t b", "X-Bytes: é\xff", "X-!#$%&'*+^`|~: 1",
			"Accept: */*", "Accept: a/b;q=0.5 ,c/d", "Accept-Encoding: br, gzip", "Range: bytes=0-1", `If-None-Match: W/"a"`, "Pragma: no-cache", "Cache-Control: max-age=0",
			"Referer: http://localhost/a/../b", "Via: 1.1 edge", "Idempotency-Key: 1", "X-User-Agent: sdk", "Mandate: 1", "X-Long: "+strings.Repeat("a", 4000),
			"Connection: keep-alive", "Connection: X-Hop\r\nX-Hop: 1", "Keep-Alive: timeout=5", "TE: trailers", "Upgrade: h2c", "Proxy-Connection: keep-alive")
	})
}

// forgedHeader claims an identity, in a spelling that a CGI server would take for the real one.
func (d dice) forgedHeader() string {
	name := d.pick("Mandat-Agent", "Mandat-Subject", "Mandat-Decision", "Mandat-Onward", "Cookie", "Forwarded", "X-Forwarded-For", "X-Forwarded-Host",
		"X-Forwarded-User", "X-Real-IP", "Remote-User", "X-Remote-User", "X-Auth-Request-Email", "Proxy-Authorization")
	name = strings.ReplaceAll(name, "-", d.pick("-", "_", "."))
	return d.pick(name, strings.ToLower(name), strings.ToUpper(name)) + ": " + forged
}

// override adds a method override that some framework obeys.
func (d dice) override(r request) request {
	fields := d.pick("", "a=1&") + d.pick(overrideFields...)
	r.method = "POST"
	switch d.IntN(6) {
	case 0:
		return r.with(d.pick(overrideHeaders...))
	case 1:
		r.query = "?" + fields
		return r
	case 2:
		r.headers, r.body = []string{multipartLabel}, inParts([]string{"a=1", "_method=DELETE"})
		return r
	case 3:
		r.headers, r.body = []string{jsonLabel}, object([]string{`"a":1`, d.pick(overrideMembers...)})
		if d.oneIn(2) {
			r = d.inCharset(r)
		}
	default:
		r.headers, r.body = []string{formLabel}, fields
	}
	if d.oneIn(4) {
		return d.compress(r)
	}
	return r
}
