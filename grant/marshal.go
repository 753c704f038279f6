package grant

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"
)

// MarshalJSON writes g compactly and always the same way, with durations in
// seconds. [Parse] accepts the result too.
func (g Grant) MarshalJSON() ([]byte, error) {
	return Request{terms: g.terms, hasAudience: true, hasScope: true, hasTools: true, hasDepth: true}.MarshalJSON()
}

// MarshalJSON writes the fields that r states. The zero Request is {}.
func (r Request) MarshalJSON() ([]byte, error) {
	if err := r.err(); err != nil {
		return nil, err
	}
	t := r.terms
	out := append(make([]byte, 0, 512), '{')
	if r.hasAudience {
		out = appendSet(appendKey(out, "audience"), t.audience)
	}
	if r.hasScope {
		out = appendSet(appendKey(out, "scope"), t.scope)
	}
	if t.tier != 0 {
		out = appendString(appendKey(out, "tier"), t.tier.String())
	}
	if r.hasDepth {
		out = appendInt(out, "depth", int64(t.depth))
	}
	if t.ttl != 0 {
		out = appendInt(out, "ttl", int64(t.ttl/time.Second))
	}
	if r.hasTools {
		out = appendMap(appendKey(out, "tools"), t.tools, tool.appendJSON)
	}
	if len(t.budget) > 0 {
		out = appendMap(appendKey(out, "budget"), t.budget, appendAmount)
	}
	if t.period != 0 {
		out = appendInt(out, "period", int64(t.period/time.Second))
	}
	if out = append(out, '}'); len(out) > maxGrantBytes {
		return nil, tooLarge()
	}
	return out, nil
}

// seal makes a Grant of t by writing it and reading it back. That applies every
// bound in one place, and proves that the grant survives the trip in a token.
func seal(t terms) (Grant, error) {
	data, err := Grant{t}.MarshalJSON()
	if err != nil {
		return Grant{}, err
	}
	r, _ := readRequest(parseJSON(data))
	if r.invalid != nil {
		r.invalid.Line = 0 // of text that nobody wrote
	}
	return Grant{r.terms}, r.err()
}

func (t tool) appendJSON(out []byte) []byte {
	out = t.args.appendJSON(append(out, '{'), argsKeys)
	if len(t.cost) > 0 {
		out = appendMap(appendKey(out, "cost"), t.cost, price.appendJSON)
	}
	if t.hasDemand {
		out = t.demand.appendJSON(out)
	}
	if t.approvers != nil {
		out = appendSet(appendKey(out, "approvers"), t.approvers)
	}
	if t.hasCases {
		out = append(appendKey(out, "cases"), '[')
		for _, c := range t.cases {
			out = c.appendJSON(appendComma(out))
		}
		out = append(out, ']')
	}
	return append(t.onward.appendJSON(out), '}')
}

func (p price) appendJSON(out []byte) []byte {
	if p.argument == "" {
		return append(out, p.fixed...)
	}
	return appendString(out, p.argument)
}

func (o object) appendJSON(out []byte, keys objectKeys) []byte {
	if !o.stated {
		return out
	}
	out = append(appendKey(out, keys.named), '{')
	for _, m := range o.members {
		out = m.appendJSON(appendKey(out, m.name))
	}
	out = append(out, '}')
	switch o.others {
	case on:
		return appendString(appendKey(out, keys.others), "allow")
	case off:
		return appendString(appendKey(out, keys.others), "deny")
	default:
		return out
	}
}

func (m member) appendJSON(out []byte) []byte {
	out = m.rule.appendJSON(append(out, '{'))
	if m.absent {
		out = append(appendKey(out, "absent"), "true"...)
	} else if m.optional != unset {
		out = strconv.AppendBool(appendKey(out, "optional"), m.optional == on)
	}
	return append(out, '}')
}

func (r rule) appendJSON(out []byte) []byte {
	for _, l := range r.limits {
		out = l.appendJSON(appendKey(out, l.name))
	}
	if r.each != nil {
		out = append(r.each.appendJSON(append(appendKey(out, "each"), '{')), '}')
	}
	if r.nullable != unset {
		out = strconv.AppendBool(appendKey(out, "nullable"), r.nullable == on)
	}
	return r.fields.appendJSON(out, fieldsKeys)
}

func (l limit) appendJSON(out []byte) []byte {
	if l.shape == single {
		return append(out, l.operands[0].json...)
	}
	out = append(out, '[')
	for _, o := range l.operands {
		out = append(appendComma(out), o.json...)
	}
	return append(out, ']')
}

func appendAmount(amount decimal.Decimal, out []byte) []byte {
	return append(out, amount.String()...)
}

func appendMap[V any](out []byte, m map[string]V, appendValue func(V, []byte) []byte) []byte {
	out = append(out, '{')
	for _, key := range sortedKeys(m) {
		if len(out) > maxGrantBytes {
			break // MarshalJSON refuses it; one pattern's limits can repeat under every tool
		}
		out = appendValue(m[key], appendKey(out, key))
	}
	return append(out, '}')
}

func appendSet(out []byte, set []string) []byte {
	out = append(out, '[')
	for _, item := range set {
		out = appendString(appendComma(out), item)
	}
	return append(out, ']')
}

func appendInt(out []byte, key string, n int64) []byte {
	return strconv.AppendInt(appendKey(out, key), n, 10)
}

func appendKey(out []byte, key string) []byte {
	return append(appendString(appendComma(out), key), ':')
}

// appendComma adds a comma unless out has just opened a value or has one.
func appendComma(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' || last == ',' {
		return out
	}
	return append(out, ',')
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // fails only on bad UTF-8, which every reader refuses
	return out
}
