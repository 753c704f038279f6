package draft

import (
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
)

// A shape generalises the strings of one kind, such as paths.
type shape interface {
	// resembles is a quick look at whether text is meant as one of these.
	resembles(text string) bool
	// add takes a value in if the shape's limits can admit it.
	add(l *learner, text string, value jsontext.Value) bool
	// rule has no limits, but says why, if the values were too varied.
	rule() Rule
}

// A reading is an attempt to take a site's strings for one kind.
type reading struct {
	shape
	kind       Kind
	alike, fit int
	// The values that do not fit, and their calls.
	odd      tally
	oddCalls lines
}

// seenTexts sums up the strings at one site.
type seenTexts struct {
	tally
	readings []reading
	longest  int
	// How many look like each of these.
	statements, words, numbers, dates int
}

var (
	sqlStatement = lazy.Regexp(`(?is)^"(\s|\\[ntr])*(select\b.*from\b|select \d|insert into|update \S+ set|delete from|` +
		`(create|drop|alter|truncate) table|with \S+ as ?\()`)
	oneWord      = lazy.Regexp(`^"[\w.-]*"$`)
	numberAsText = lazy.Regexp(`^"-?[\d.,]+"$`)
)

func readingsFor(s site) []reading {
	switch s.kind {
	case Secret, SQL, Code, Amount, Text:
		return nil
	case Shell:
		return []reading{{shape: new(commands), kind: Shell}}
	}
	return []reading{{shape: new(hosts), kind: URL}, {shape: new(domains), kind: Mail}, {shape: newFolders(s), kind: Path}}
}

func (t *seenTexts) add(l *learner, s site, value jsontext.Value) {
	if t.tally.add(l, value); t.n == 1 {
		t.readings = readingsFor(s)
	}
	switch start := value[:min(len(value), 400)]; {
	case date().Match(start):
		t.dates++
	case numberAsText().Match(start):
		t.numbers++
		t.longest = max(t.longest, utf8.RuneCountInString(unquote(value)))
	case oneWord().Match(start):
		t.words++
	case sqlStatement().Match(start):
		t.statements++
	}
	if len(t.readings) == 0 {
		return
	}
	text := unquote(value)
	for i := range t.readings {
		r := &t.readings[i]
		if r.resembles(text) {
			if r.alike++; r.add(l, text, value) {
				r.fit++
				continue
			}
		}
		r.odd.add(l, value)
		r.oddCalls.add(l.at)
	}
}

// likeliest returns the reading that the values bear out, or else the name, or nil.
func (t *seenTexts) likeliest(s site) (best *reading) {
	for i, r := range t.readings {
		if r.alike*2 > t.n || r.alike > 0 && r.alike+r.odd.counts[`""`] == t.n {
			return &t.readings[i]
		}
		if r.kind == s.kind {
			best = &t.readings[i]
		}
	}
	return best
}

// maxOdd is how many values that fit no limit are listed beside it.
const maxOdd = 3

// forms returns one rule, and a second if a few odd values are best listed.
func (t *seenTexts) forms(l *learner, s site, pays bool) []Rule {
	r := t.likeliest(s)
	if r == nil {
		return []Rule{t.plainRule(l, s, pays)}
	}
	rule := r.rule()
	// A shell line can hold a password anywhere.
	mayList := r.kind != Shell && !s.secret && r.odd.counts != nil && len(r.odd.counts) <= maxOdd
	switch named := r.kind == s.kind; {
	case r.fit > 0 && !s.secret && t.isBetterListed(r):
		return []Rule{{Limits: []Limit{t.limit()}}}
	case r.fit == 0 && mayList && t.repeats(2, 1.5, 3):
		return []Rule{{Limits: []Limit{t.limit()}}}
	case r.fit == 0:
		rule.Why = "no value has a form that the keyword takes"
	case !rule.isLimited():
	case r.odd.n == 0:
		return []Rule{rule}
	case mayList && !s.inList:
		return []Rule{rule, {Limits: []Limit{limit("one_of", r.odd.values(), "seen, and within no limit that suits the others")}}}
	case r.kind == Shell, named && r.fit*2 >= t.n, r.fit*10 >= t.n*9:
		rule.refused, rule.cause = r.oddCalls, oddities[r.kind]
		return []Rule{rule}
	default:
		rule.Why = "too many values have a form that the keyword refuses"
	}
	return []Rule{{Open: r.kind, Why: rule.Why}}
}

var oddities = map[Kind]string{
	Path:  "is not a plain path, or would need a whole drive or home folder",
	URL:   "is not a plain URL",
	Mail:  "is not one plain address",
	Shell: "is not a plain shell line; a case with confirm: true would ask about such lines",
}

// isBetterListed holds where the usual limit would be far wider than a list of what repeats.
func (t *seenTexts) isBetterListed(r *reading) bool {
	switch shape := r.shape.(type) {
	case *domains:
		return len(shape.public()) > 0 && t.repeats(2, 1.5, 3)
	case *folders: // POST /tickets should not bring POST /tickets/7/refund
		return shape.web && !shape.hasID && t.repeats(3, 3, 20) && len(t.counts) <= maxOdd
	}
	return false
}

// plainRule is for strings that have no keyword of their own.
func (t *seenTexts) plainRule(l *learner, s site, pays bool) Rule {
	switch {
	case t.statements > 0 && (t.statements*2 >= t.n || s.kind == SQL):
		return Rule{Open: SQL}
	case s.kind == Amount && t.numbers == t.n && !s.secret:
		return Rule{Open: Amount, Why: "sent as text, which min and max refuse", Limits: []Limit{
			limit("max_length", t.longest, "the longest seen, which bounds the digits but not an exponent"),
		}}
	case t.isList(l, s, pays) && (t.words == t.n || s.kind != Code && s.kind != SQL):
		return Rule{Limits: []Limit{t.limit()}}
	case t.dates == t.n:
		return Rule{Why: "a date"}
	case s.kind == Code && t.words+t.numbers == t.n:
		return Rule{Why: string(ID)}
	}
	return t.unlimited(s)
}

// unlimited says why a value has no limit, and flags it if it needs one.
func (t *tally) unlimited(s site) Rule {
	switch {
	case s.kind == Secret || s.secret && !s.kind.isRisky():
		return Rule{Why: "a secret, which a grant must not hold"}
	case s.kind == Code || s.kind == SQL:
		return Rule{Open: s.kind}
	case s.kind == ID || s.kind == Text || s.kind == Position:
		return Rule{Why: string(s.kind)}
	case t.counts == nil:
		return Rule{Open: s.risk(), Why: "the values are too many or too long to list, or may be secret"}
	}
	return Rule{Open: s.risk(), Why: "the values do not clearly repeat"}
}
