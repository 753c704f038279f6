package differential

import (
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
)

// forged is the value of each header that claims an identity.
const forged = "forged"

func TestWhatNoLimitLooksAtArrivesAsItWasSent(t *testing.T) {
	t.Parallel()
	a := e2etest.Serve(t)
	for _, c := range []struct {
		name, tools, grant string
		requests           int
		// plain is the part that is looked at, which the request must spell plainly.
		plain request
	}{
		{name: "open grant", requests: 1500, grant: "api/*: {}"},
		{name: "open arguments", requests: 300, grant: "api/*: {args: {path: {}, query: {optional: true}, body: {optional: true}}}"},
		{name: "named route", requests: 300, grant: "api/*: {}", tools: "tools: {note: {route: POST /notes}}", plain: request{method: "POST", path: "/notes"}},
		{name: "limited path", requests: 300, grant: "api/*: {args: {path: {path_under: [/docs]}}, other_args: allow}", plain: request{path: "/docs/a"}},
		{name: "limited query", requests: 300, grant: "api/*: {args: {query: {fields: {owner: {equals: me}}}}, other_args: allow}", plain: request{query: "?owner=me"}},
		{name: "limited body", requests: 300, grant: "api/*: {args: {body: {fields: {amount: {max: 50}}}}, other_args: allow}", plain: request{body: `{ "amount": 5.0 }`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			gateway := newDoor(t, a, c.tools, "tools: {"+c.grant+"}")
			t.Parallel()
			d, faults, total, passes := newDice(t), faults{t: t}, c.requests**rounds, 0
			for range total {
				r := d.anyRequest(c.plain)
				overrides := d.oneIn(15)
				if overrides {
					r = d.override(r)
				}
				exchange(t, gateway.api.addr, r.wire())
				direct, _ := gateway.api.take()
				through, passed, answer := gateway.send(t, r)
				switch {
				case passed && (overrides || hasDotSegment(r.path)):
					faults.add(r, "a method override or a dot segment passed")
				case passed:
					passes++
					if difference := compare(direct, through); difference != "" {
						faults.add(r, "%s", difference)
					}
				case !overrides && !mayHaveDotSegment(r.path) && !malformed(r):
					faults.add(r, "refused: %s", answer)
				}
			}
			if t.Logf("%d of %d passed", passes, total); passes < total/2 {
				t.Error("too few passed to show anything")
			}
		})
	}
}

// anyRequest makes up the parts that plain lacks.
func (d dice) anyRequest(plain request) request {
	r := plain.with(d.anyHeaders()...)
	if d.oneIn(2) {
		r = r.with("User-Agent: curl/8.5.0")
	}
	if r.method == "" {
		r.method = d.pick("GET", "GET", "POST", "POST", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "PROPFIND")
	}
	if r.path == "" {
		r.path = d.anyPath()
	}
	if r.query == "" {
		r.query = d.anyQuery()
	}
	if r.body == "" {
		return d.anyBody(r)
	}
	return r.with(jsonLabel)
}

var (
	// perHop are the headers of one connection, and those that the gateway writes itself.
	perHop = []string{
		"host", "content-length", "transfer-encoding", "connection", "x-hop", "keep-alive", "te", "upgrade", "proxy-connection",
		"mandat-agent", "mandat-subject", "mandat-decision", "x-forwarded-for", "x-forwarded-proto",
	}
	// absoluteForm is how net/http writes a path that starts with "//" and has a byte that a URL may not.
	absoluteForm = regexp.MustCompile(`^(\w+) http://[\d.:]+(//[^?]*[^\w/%.~!$&'()*+,;=:@?-].* )`)
	escaped      = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
)

// compare names what the gateway changed and should not have, or kept and should not have.
func compare(direct, through arrival) string {
	for name, values := range through.headers {
		if strings.Contains(strings.Join(values, ""), forged) || name == "x-hop" || name == "upgrade" {
			return fmt.Sprintf("the API got %s: %q", name, values)
		}
	}
	want, got := maps.Clone(direct.headers), maps.Clone(through.headers)
	maps.DeleteFunc(want, func(name string, values []string) bool { return slices.Contains(perHop, name) || values[0] == forged })
	maps.DeleteFunc(got, func(name string, _ []string) bool { return slices.Contains(perHop, name) })
	if want["pragma"] != nil && want["cache-control"] == nil { // net/http says the same again
		delete(got, "cache-control")
	}
	switch {
	case strings.ReplaceAll(direct.line, "#", "%23") != absoluteForm.ReplaceAllString(through.line, "$1 $2"):
		return fmt.Sprintf("the API got the line %q", through.line)
	case direct.body != through.body:
		return fmt.Sprintf("the API got the body %q", through.body)
	case !reflect.DeepEqual(want, got):
		return fmt.Sprintf("the API got the headers %q", got)
	}
	return ""
}

// malformed reports whether a request's target is not HTTP. Bytes such as "|" and "é" are
// not either, but clients send them and servers take them, so the gateway must too.
func malformed(r request) bool {
	_, err := url.PathUnescape(r.path)
	return err != nil || strings.Contains(r.path+r.query, "#")
}

func decode(text string) string {
	return escaped.ReplaceAllStringFunc(text, func(escape string) string {
		return string([]byte{byte(sure(strconv.ParseUint(escape[1:], 16, 8)))})
	})
}

var (
	dotSegment = regexp.MustCompile(`[/\\]\.\.?([/\\;]|$)`)
	// Windows drops final dots and spaces, C ends a text at NUL, and a proxy that decodes brings out "?" and "#".
	nearDotSegment = regexp.MustCompile(`[/\\][\x01- ]*\.[.\x01- ]*([/\\;?#\x00]|$)`)
	// Old decoders take overlong UTF-8, and some fold a wide slash.
	lookalikes = strings.NewReplacer("\xc0\xae", ".", "\xc0\xaf", "/", "／", "/")
)

// hasDotSegment holds for the paths that must be refused, and mayHaveDotSegment for those that may be.
func hasDotSegment(path string) bool {
	return dotSegment.MatchString(path) || dotSegment.MatchString(strings.ReplaceAll(decode(decode(path)), ";", "?"))
}

func mayHaveDotSegment(path string) bool {
	return nearDotSegment.MatchString(lookalikes.Replace(decode(decode(decode(path)))))
}
