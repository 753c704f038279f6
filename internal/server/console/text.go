package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// run is a piece of someone else's text. A Hidden one spells out characters
// that would show as nothing or as a space, or would reorder their neighbours.
type run struct {
	Text   string
	Hidden bool
}

func isHidden(r rune) bool {
	const brailleBlank = 0x2800
	return r != '\n' && (!unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}

func runs(text string) (all []run) {
	for text != "" {
		first, _ := utf8.DecodeRuneInString(text)
		next := run{Text: text, Hidden: isHidden(first)}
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

// short abbreviates a DID, and leaves other text alone.
func short(text string) string {
	if key, ok := strings.CutPrefix(text, "did:key:"); ok && len(key) > 16 {
		return "did:key:…" + key[len(key)-8:]
	}
	return text
}

// span writes a duration in its two largest units.
func span(d time.Duration) string {
	switch d = max(d, 0).Round(time.Second); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < day:
		return strings.TrimSuffix(fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute), " 0m")
	}
	return strings.TrimSuffix(fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour), " 0h")
}

func micros(n int64) string {
	if n >= 1e6 {
		return fmt.Sprintf("%.1f s", float64(n)/1e6)
	}
	return fmt.Sprintf("%.2f ms", float64(n)/1e3)
}

// number groups thousands.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(n) + " " + many
}

// clip cuts a text to at most so many bytes, between characters.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
