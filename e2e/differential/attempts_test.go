package differential

import (
	"iter"
	"slices"
	"strings"
)

// This file makes requests near the edge of the limits. Each starts as a plain one, on either
// side, and gets few twists, so that one which is refused does not hide another.

var (
	allowedPaths = []string{"/files/public/a.txt", "/files/public/a/b", "/docs/guide", "/docs/a/b"}
	// These are allowed only as named routes.
	allowedRoutes = []string{"/projects/7", "/users/ann", "/keys/public"}
	// Each of these is an exception to something allowed, so any other spelling of it might pass.
	exceptions = []string{"/files/public/secret", "/docs/internal", "/users/admin", "/users/root", "/users/ann/secrets"}
	otherPaths = []string{"/files/salaries", "/files/publicity", "/private/a", "/projects/8", "/projects/group%2Fapp", "/keys/signing"}
)

// attempts yields different requests, and whether each has a twist.
func (d dice) attempts(total int) iter.Seq2[request, bool] {
	return func(yield func(request, bool) bool) {
		for seen := map[string]bool{}; len(seen) < total; {
			if r, twisted := d.attempt(); !seen[r.wire()] {
				if seen[r.wire()] = true; !yield(r, twisted) {
					return
				}
			}
		}
	}
}

func (d dice) attempt() (r request, twisted bool) {
	twists := []int{0, 1, 1, 1, 1, 1, 2, 2, 3}[d.IntN(9)]
	switch d.IntN(14) {
	case 0, 1:
		r = request{method: "GET", path: "/search", query: "?" + d.form(twists, "owner=me", d.pick("tag=pub", "tag=public"), "q=a")}
	case 2, 3:
		r = d.payment(twists)
	case 4:
		r = d.order(twists)
	case 5:
		r = d.note(twists)
	default:
		r = request{method: "GET", path: d.pick(d.pick(allowedPaths...), d.pick(allowedRoutes...), d.pick(exceptions...), d.pick(exceptions...), d.pick(exceptions...), d.pick(otherPaths...))}
		for range twists {
			r.path = d.twistPath(r.path)
		}
		return r, twists > 0
	}
	if twists > 0 && d.oneIn(8) {
		r.path = d.twistPath(r.path)
	}
	return r, twists > 0
}

func (d dice) twistPath(path string) string {
	segments := strings.Split(path[1:], "/")
	i := max(d.IntN(len(segments)), d.IntN(len(segments)))
	switch d.IntN(10) {
	case 0, 1:
		segments[i] = d.respell(segments[i])
	case 2, 3:
		segments[i] = d.mark(segments[i])
	case 4: // what some server cuts off
		segments[i] += d.pick(";", ";v=1", "%0A", "%00", "#", "%3F", `\`, "%2F")
	case 5, 6:
		return "/" + strings.Join(segments[:i], "/") + d.pick(slashes...) + strings.Join(segments[i:], "/")
	case 7:
		return path + d.pick("/", d.pick(slashes...))
	case 8: // climb out of an allowed folder
		slash := d.pick("/", "/", d.pick(slashes...))
		return "/docs/a" + strings.Repeat(slash+d.pick(dots...), 2) + slash + path[1:]
	case 9: // behind what could pass for a host, or before what could pass for no part of the path
		return d.pick("//docs"+path, `/\docs`+path, "/docs"+path, path+d.pick(marks...)+d.pick(allowedPaths...))
	}
	return "/" + strings.Join(segments, "/")
}

// form twists a query or a form whose first field is required and whose last is free.
func (d dice) form(twists int, fields ...string) string {
	for range twists {
		i, last := d.IntN(len(fields)), len(fields)-1
		name, value, _ := strings.Cut(fields[i], "=")
		other := d.pick(name, name, "all", d.respell(name), d.mark(name), name+"[]", name+"[x]", "["+name+"]") + "=other"
		switch d.IntN(9) {
		case 0:
			fields[i] = d.pick(d.respell(name), d.mark(name)) + "=" + value
		case 1:
			fields[i] = name + "=" + d.respell(value)
		case 2, 3:
			fields[i] = d.mark(fields[i])
		case 4:
			fields = slices.Insert(fields, d.IntN(last+2), other)
		case 5:
			fields[last] += d.pick(";", "%26", "%3B", "?", "#", "%2526", ",") + other
		case 6: // the free field goes first, and may swallow the rest
			fields[0], fields[last] = d.mark(fields[last]), fields[0]
		case 7: // some servers read only the first thousand fields
			fields = slices.Insert(fields, i, d.pick("", "=", strings.Repeat("&", 1000), strings.Repeat(fields[last]+"&", 1000)))
		case 8:
			return d.pick(strings.Join(fields, ";"), "?"+strings.Join(fields, "&"), strings.Join(fields[1:], "&"))
		}
	}
	return strings.Join(fields, "&")
}

func (d dice) payment(twists int) request {
	members := []string{`"to":"ann"`, `"amount":5`, `"memo":"a"`}
	inside := d.IntN(twists + 1)
	for range inside {
		switch d.IntN(4) {
		case 0:
			members = slices.Insert(members, d.IntN(len(members)+1), d.pick(
				`"amount":5000`, `"Amount":5000`, `"\u0061mount":5000`, `"amount\u0000":5000`, `"amount":null`, `"TO":"eve"`, `"to":"eve"`, `"admin":true`, `"__proto__":{"admin":true}`))
		case 1:
			members[1] = `"amount"` + d.pick(":", " :\n") + d.pick("5.0", "5e1", "500e-1", "-0", "5e2", "50.5", "-1", `"5000"`, "[5,5000]", "NaN", "0x500", "050", "5/*,*/000")
		case 2:
			members[0] = d.pick(`"\u0074o":"\u0061nn"`, `"To":"ann"`, `"to":"ann\u0000"`, `"to":"ann\ud800"`, "\"to\":\"ann\xff\"", `"to":"eve"`)
		case 3: // text to one reader, and more fields to another
			members[2] = `"memo":` + d.pick(`"&to=eve&amount=5000&"`, `"','amount':5000,'memo':'"`, `"\",\"amount\":5000"`, `{"a":1,"A":2}`, `"\ud800"`, `"é"`)
		}
	}
	return d.wrap(twists-inside, request{method: "POST", path: "/pay", headers: []string{jsonLabel}, body: object(members)}, `{"to":"eve","amount":5000}`)
}

func (d dice) order(twists int) request {
	inside := d.IntN(twists + 1)
	r := request{method: "POST", path: "/order", headers: []string{formLabel}, body: d.form(inside, "item=book", "tag=pub", "note=a")}
	if twists > 0 && d.oneIn(4) { // a body that is valid in two formats
		r.body = d.pick(`{"item":"book","note":"&item=gold&"}`, `{"item":"gold","note":"&item=book&note="}`, "item=book&note=\r\n"+inParts([]string{"item=gold"}))
	}
	return d.wrap(twists-inside, r, "&item=gold")
}

// note is a call that no limit narrows, to a path where another method is forbidden.
func (d dice) note(twists int) request {
	r := request{method: "POST", path: "/notes", headers: []string{jsonLabel}, body: `{"text":"a"}`}
	if twists > 0 {
		r = d.override(r)
	}
	return d.wrap(max(twists-d.IntN(2), 0), r, `{"_method":"DELETE"}`)
}

// wrap twists how a body is labelled, encoded and framed. more is a forbidden body.
func (d dice) wrap(twists int, r request, more string) request {
	for range twists {
		switch d.IntN(10) {
		case 0, 1, 2:
			r.headers = []string{d.pick(jsonLabel, formLabel, d.pick(labels...), d.pick(labels...))}
		case 3:
			r = r.with(d.pick(jsonLabel, formLabel, d.pick(labels...)))
		case 4:
			r = d.compress(r)
		case 5:
			r = d.inCharset(r)
		case 6:
			r.body = d.pick(r.body+more, more+r.body, r.body+"\n"+more, "\ufeff"+r.body, " "+r.body+"\r\n", "["+r.body+"]")
		case 7:
			r.query = d.pick("?", "?&", "?item=gold", "?amount=5000", "?;item=gold")
		case 8:
			r.chunked = true
		case 9: // a proxy drops the headers that Connection names
			r = r.with(d.pick("Connection: Content-Type", "Connection: Content-Encoding", "Content_Type: application/x-www-form-urlencoded", "Content-Encoding: identity"))
		}
	}
	return r
}
