package draft

import (
	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"
)

// seenNumbers sums up the numbers at one site.
type seenNumbers struct {
	tally
	least, most        decimal.Decimal // with zero among the numbers
	fractions, extreme bool
}

// parseNumber refuses what is too long to compute with, well short of a grant's own limit.
func parseNumber(value jsontext.Value) (decimal.Decimal, bool) {
	if len(value) > 40 || value.Kind() != '0' {
		return decimal.Zero, false
	}
	number, err := decimal.NewFromString(string(value))
	return number, err == nil && -30 <= number.Exponent() && number.Exponent() <= 30
}

func (s *seenNumbers) add(l *learner, value jsontext.Value) {
	s.tally.add(l, value)
	number, ok := parseNumber(value)
	if !ok {
		s.extreme = true
		return
	}
	s.least, s.most = decimal.Min(s.least, number), decimal.Max(s.most, number)
	s.fractions = s.fractions || !number.IsInteger()
}

// idSized is where a whole number with no telling name is an id or a time.
var idSized = decimal.New(1, 9)

func (s *seenNumbers) rule(l *learner, at site, pays bool) Rule {
	switch {
	case s.extreme:
		return Rule{Open: at.risk(), Why: "a number is too long to compare"}
	case at.kind == Target && s.isList(l, at, pays):
		return Rule{Limits: []Limit{s.limit()}}
	case at.secret || at.kind == ID || at.kind == Position || at.kind == Target:
		return s.unlimited(at)
	case at.kind != Amount && !s.fractions && s.most.GreaterThan(idSized):
		return Rule{Why: "an id or a time, by its size"}
	}
	least := limit("min", 0, "none was negative")
	if s.least.IsNegative() {
		least = limit("min", jsontext.Value(s.above(at, s.least.Neg()).Neg().String()), "the least was %s", s.least)
	}
	most := limit("max", jsontext.Value(s.above(at, s.most).String()), "the largest of %d was %s", s.n, s.most)
	return Rule{Limits: []Limit{least, most}}
}

// above returns a round number with some room over the largest. Few samples say
// less about the next, and a size or a count matters less than an amount.
func (s *seenNumbers) above(at site, largest decimal.Decimal) decimal.Decimal {
	percent := int64(200)
	if at.kind == Amount {
		if percent = 120; s.n < 10 {
			percent = 150
		}
	}
	bound := roundUp(largest.Mul(decimal.New(percent, -2)))
	switch {
	case s.fractions:
		return bound
	case at.kind == Amount:
		return bound.Ceil()
	}
	return decimal.Max(bound.Ceil(), decimal.New(10, 0))
}

// magnitude returns the power of ten of a number's first digit.
func magnitude(number decimal.Decimal) int32 {
	return int32(number.NumDigits()) + number.Exponent() - 1 //nolint:gosec // parseNumber bounds the digits
}

func roundUp(number decimal.Decimal) decimal.Decimal {
	if number.IsZero() {
		return decimal.Zero
	}
	for _, step := range []int64{10, 12, 15, 20, 25, 30, 40, 50, 60, 80} {
		if round := decimal.New(step, magnitude(number)-1); round.GreaterThanOrEqual(number) {
			return round
		}
	}
	return decimal.New(1, magnitude(number)+1)
}
