package grant

import (
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"

	"github.com/mandat/mandat/internal/text/textfile"
)

// Parse reads a grant written in YAML or JSON, in UTF-8 or UTF-16. Null,
// duplicate and unknown keys are refused. The error is an [*Error] that gives
// the line, the field and the likely fix.
func Parse(data []byte) (Request, error) {
	if len(data) > maxGrantBytes {
		return failed(tooLarge())
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return failed(problem("%v", err))
	}
	if jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)) {
		return readRequest(parseJSON(text))
	}
	return readRequest(parseYAML(text))
}

// UnmarshalJSON reads a request as [Parse] does, from JSON only.
func (r *Request) UnmarshalJSON(data []byte) (err error) {
	*r, err = readRequest(parseJSON(data))
	return err
}

// UnmarshalJSON reads what [Grant.MarshalJSON] wrote. It applies no defaults: a
// missing field allows nothing, and so does g after an error.
func (g *Grant) UnmarshalJSON(data []byte) error {
	r, err := readRequest(parseJSON(data))
	*g = Grant{r.terms}
	return err
}

// failed returns a Request that stays unusable if the error is ignored, since
// the zero Request would ask for everything.
func failed(err *Error) (Request, error) {
	r := Request{invalid: err}
	return r, r.err()
}

func readRequest(document node, err *Error) (Request, error) {
	var r Request
	if err == nil {
		err = document.each(r.readField)
	}
	if err != nil {
		return failed(err)
	}
	return r, nil
}

func (r *Request) readField(n node) (err *Error) {
	switch t := &r.terms; n.key {
	case "audience":
		r.hasAudience = true
		t.audience, err = readSet(n, checkAudience)
	case "scope":
		r.hasScope = true
		t.scope, err = readSet(n, checkScope)
	case "tools":
		r.hasTools = true
		t.tools, err = readTools(n)
	case "tier":
		if n.kind != stringKind || t.tier.UnmarshalText([]byte(n.text)) != nil || t.tier == 0 {
			err = unknownTier(n.text)
		}
	case "depth":
		r.hasDepth = true
		t.depth, err = readCount(n, maxDepth)
	case "ttl":
		t.ttl, err = readDuration(n, maxTTL)
	case "budget":
		t.budget, err = readBudget(n)
	case "period":
		t.period, err = readDuration(n, maxPeriod)
	default:
		err = unknownKey(n.key, "audience", "scope", "tools", "tier", "depth", "ttl", "budget", "period")
	}
	return err
}

func readString(n node) (string, *Error) { return n.text, n.expect(stringKind) }

func readSet(n node, check func(string) *Error) ([]string, *Error) {
	items, err := n.items()
	if err != nil {
		return nil, err
	}
	set := make([]string, len(items))
	for i, item := range items {
		if set[i], err = readString(item); err != nil {
			return nil, err
		}
		if err := check(item.text); err != nil {
			return nil, err.at(item.line)
		}
	}
	return asSet(set), nil
}

func readCount(n node, most int) (int, *Error) {
	if err := n.expect(numberKind); err != nil {
		return 0, err
	}
	count, err := strconv.Atoi(wholeNumber(n.text))
	if err != nil || count < 0 || count > most {
		return 0, problem("%s is out of range", shorten(n.text)).hint("write a whole number from 0 to %d", most)
	}
	return count, nil
}

// wholeNumber respells 3.0 and 3e0, which some JSON writers make of 3.
func wholeNumber(text string) string {
	if strings.ContainsAny(text, ".eE") {
		if number, ok := parseNumber(text); ok {
			return number.String()
		}
	}
	return text
}

func readDuration(n node, longest time.Duration) (time.Duration, *Error) {
	text := strings.TrimSpace(n.text)
	if n.kind == numberKind {
		text = wholeNumber(text)
	}
	if only(text, digits) {
		text += "s"
	}
	var days uint64
	if count, rest, found := strings.Cut(text, "d"); found {
		var err error
		if days, err = strconv.ParseUint(count, 10, 16); err != nil {
			return 0, badDuration(longest)
		}
		text = "0s" + rest
	}
	d, err := time.ParseDuration(text)
	if err != nil || d > longest {
		return 0, badDuration(longest)
	}
	d += time.Duration(days) * day //nolint:gosec // 16 bits of days cannot overflow
	return d, checkDuration(d, longest)
}

// callsBudget is the budget that every call is charged one unit of.
const callsBudget = "calls"

func readBudget(n node) (map[string]decimal.Decimal, *Error) {
	budget := make(map[string]decimal.Decimal, len(n.children))
	return budget, n.each(func(entry node) (err *Error) {
		if budget[entry.key], err = readAmount(entry); err != nil {
			return err
		}
		if entry.key == callsBudget && !budget[entry.key].IsInteger() {
			return problem("calls are counted whole").hint("write a whole number")
		}
		return checkBudgetName(entry.key)
	})
}

func readAmount(n node) (decimal.Decimal, *Error) {
	amount, err := readNumber(n)
	if err == nil && amount.IsNegative() {
		err = problem("the amount is negative").hint("write 0 or more")
	}
	return amount, err
}
