// Package display puts grants, a call's arguments and other people's text in the form that
// the console's pages show. It knows nothing of requests, sign-ins or the store.
package display

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Run is a piece of someone else's text. A Hidden one spells out characters
// that would show as nothing or as a space, or would reorder their neighbours.
type Run struct {
	Text   string
	Hidden bool
}

func isHidden(r rune) bool {
	const brailleBlank = 0x2800
	return r != '\n' && (!unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}

// Runs cuts a text where it changes between plain and hidden.
func Runs(text string) (all []Run) {
	for text != "" {
		first, _ := utf8.DecodeRuneInString(text)
		next := Run{Text: text, Hidden: isHidden(first)}
		if end := strings.IndexFunc(text, func(r rune) bool { return isHidden(r) != next.Hidden }); end >= 0 {
			next.Text = text[:end]
		}
		if text = text[len(next.Text):]; next.Hidden {
			var codes []string
			for _, r := range next.Text {
				codes = append(codes, fmt.Sprintf("%U", r))
			}
			next.Text = strings.Join(codes, " ")
		}
		all = append(all, next)
	}
	return all
}

// Short abbreviates a DID, and leaves other text alone.
func Short(text string) string {
	if key, ok := strings.CutPrefix(text, "did:key:"); ok && len(key) > 16 {
		return "did:key:…" + key[len(key)-8:]
	}
	return text
}

// Span writes a duration in its two largest units.
func Span(d time.Duration) string {
	switch d = max(d, 0).Round(time.Second); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < Day:
		return strings.TrimSuffix(fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute), " 0m")
	}
	return strings.TrimSuffix(fmt.Sprintf("%dd %dh", d/Day, d%Day/time.Hour), " 0h")
}

// Micros writes a time given in microseconds.
func Micros(n int64) string {
	if n >= 1e6 {
		return fmt.Sprintf("%.1f s", float64(n)/1e6)
	}
	return fmt.Sprintf("%.2f ms", float64(n)/1e3)
}

// Number groups thousands.
func Number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), n%1000)
}

// Count writes a number with its noun.
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return Number(n) + " " + many
}

// Day is 24 hours.
const Day = 24 * time.Hour

// SpanInFull rounds nothing away, since a person agrees to it.
func SpanInFull(d time.Duration) string {
	var parts []string
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{Day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if n := int(d / unit.length); n > 0 {
			parts = append(parts, Count(n, unit.name, unit.name+"s"))
		}
		d %= unit.length
	}
	return strings.Join(parts, " ")
}
