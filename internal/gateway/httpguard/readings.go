package httpguard

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/verify"
)

const (
	// maxReadings and maxJudgedBytes bound the work for one request. Past them,
	// the part with the most readings is unread.
	maxReadings    = 64
	maxJudgedBytes = 64 << 20
)

// readings is every way in which servers read one request.
type readings struct {
	*gateway
	from *http.Request
	sent *request

	targets     []target
	pathDoubts  doubts
	query, body part
	// inPlace is the first target's and query's arguments, and then the body's own
	// bytes. With it plain JSON is judged without a copy.
	inPlace []byte
}

// A part is the query or the body.
type part struct {
	readings []reading
	doubts   doubts
}

type reading struct {
	json   []byte // nil if there is no such argument
	unread bool   // a null in it stands for what cannot be read
}

const null = "null"

// unread passes a grant that sets no limit on it, and fails every keyword and cost.
var unread = reading{[]byte(null), true}

// judge returns the call to decide, once the grant has allowed every other reading.
func (r *readings) judge(sender verify.Sender) (call verify.Call, err error) {
	if len(r.doubts()) == 0 {
		return r.call(r.targets[0], r.query.readings[0], r.body.readings[0]), nil
	}
	// Policy, costs and approvers get one call, so what differs is unread. That
	// can only take a case away, and so demands no less than any reading.
	if sender.Supervised() {
		r.targets = mergeTargets(r.targets)
		r.query.merge()
		r.body.merge()
		if len(r.targets) > 1 {
			return r.callOf(r.targets[0].tool), r.doubts().explain(errors.New("a supervised call must fit one route"))
		}
	}
	r.bound()
	// The plainest reading comes last, and is the one in the record and the journal.
	for _, t := range slices.Backward(r.targets) {
		for _, query := range slices.Backward(r.query.readings) {
			for _, body := range slices.Backward(r.body.readings) {
				call = r.call(t, query, body)
				if err := sender.Screen(call); err != nil {
					return call, r.doubts().explain(err)
				}
			}
		}
	}
	return call, nil
}

func (p *part) merge() {
	if len(p.readings) > 1 {
		p.readings = []reading{unread}
	}
}

// bound merges readings until few enough are left.
func (r *readings) bound() {
	tooMany := func() bool {
		size := 0
		for _, body := range r.body.readings {
			size += len(body.json)
		}
		heads := len(r.targets) * len(r.query.readings)
		return heads*len(r.body.readings) > maxReadings || heads*size > maxJudgedBytes
	}
	if !tooMany() {
		return
	}
	r.pathDoubts.add("the request has too many readings to judge each", "")
	if len(r.body.readings) > len(r.targets) {
		r.body.merge()
	}
	if tooMany() {
		r.targets = mergeTargets(r.targets)
	}
	if tooMany() {
		r.body.merge()
	}
}

func (r *readings) call(t target, query, body reading) verify.Call {
	call := r.callOf(t.tool)
	args := openArguments(t, query)
	switch {
	case body.json == nil:
	case r.isInPlace(args, body):
		args = r.inPlace
	default:
		args = append(appendName(args, "body"), body.json...)
	}
	args = append(args, '}')
	call.Args = args

	if call.Ambiguous = slices.Clone(t.unread); query.unread {
		call.Ambiguous = append(call.Ambiguous, "query")
	}
	if len(call.Ambiguous) > 0 {
		call.Unchecked = r.showHead()
	}
	if body.unread {
		call.Unchecked += r.showBody()
		if len(call.Ambiguous)+len(r.body.doubts) > 0 { // an upload alone is a plain null to policy
			call.Ambiguous = append(call.Ambiguous, "body")
		}
	}
	return call
}

func (r *readings) isInPlace(open []byte, body reading) bool {
	rest, found := bytes.CutPrefix(r.inPlace, appendName(open, "body"))
	return found && bytes.Equal(rest, body.json)
}

// showHead is what an approver is told of an unread path or query.
func (r *readings) showHead() string {
	head := fmt.Sprintf("%s %q\n", r.from.Method, r.from.RequestURI)
	if destination := r.from.Header["Destination"]; destination != nil {
		head += fmt.Sprintf("Destination: %q\n", destination)
	}
	return head
}

// showBody is what an approver is told of an unread body.
func (r *readings) showBody() string {
	var head string
	for _, name := range []string{"Content-Type", "Content-Encoding"} {
		for _, value := range r.from.Header[name] {
			if !utf8.ValidString(value) {
				value = fmt.Sprintf("%q", value)
			}
			head += name + ": " + value + "\n"
		}
	}
	return head + api.Show(r.sent.body)
}

// openArguments returns a call's JSON object up to where its body goes.
func openArguments(t target, query reading) []byte {
	args := append(make([]byte, 0, 128+len(query.json)), '{')
	for _, p := range t.parameters {
		if args = appendName(args, p.Name); slices.Contains(t.unread, p.Name) {
			args = append(args, null...)
		} else {
			args = appendString(args, p.Value)
		}
	}
	if query.json != nil {
		args = append(appendName(args, "query"), query.json...)
	}
	return args
}

func appendName(object []byte, name string) []byte {
	if len(object) > 1 {
		object = append(object, ',')
	}
	return append(appendString(object, name), ':')
}

// appendString takes valid UTF-8.
func appendString[T string | []byte](to []byte, text T) []byte {
	to, _ = jsontext.AppendQuote(to, text)
	return to
}

// A doubt is why a part has no single reading, and the key under the tools
// file's "reads" that would settle it, if there is one.
type doubt struct{ cause, setting string }

type doubts []doubt

func (d *doubts) add(cause, setting string) {
	if !slices.Contains(*d, doubt{cause, setting}) {
		*d = append(*d, doubt{cause, setting})
	}
}

func (r *readings) doubts() doubts { return slices.Concat(r.pathDoubts, r.query.doubts, r.body.doubts) }

// explain adds the doubts to a refusal that they may have caused.
func (d doubts) explain(err error) error {
	refusal, ok := errors.AsType[*verify.Error](err)
	if !ok {
		refusal = &verify.Error{Reason: verify.ReasonArgument, Message: err.Error()}
	}
	if len(d) == 0 || refusal.Status() != http.StatusForbidden {
		return err
	}
	var causes, settings []string
	for _, one := range d {
		if causes = append(causes, one.cause); one.setting != "" {
			settings = append(settings, one.setting)
		}
	}
	refusal.Message += "; servers may read this request in more than one way: " + strings.Join(causes, ", and ")
	if settings != nil {
		advice := "the gateway's tools file can say which way the API takes, with reads: {" + strings.Join(settings, ", ") + "}"
		refusal.Hint = strings.TrimPrefix(refusal.Hint+"; ", "; ") + advice
	}
	return refusal
}
