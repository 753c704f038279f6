package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
)

// bar puts a figure in the chart, if it has a label.
type bar struct {
	label string
	ours  bool
}

// draw writes the chart. It has its own background, for light and dark pages.
func (r *run) draw(path string) error {
	const width, left, right, top, pitch, thickness = 760, 250, 70, 72, 34, 22
	bars := slices.DeleteFunc(slices.Clone(r.figures), func(f figure) bool { return f.bar.label == "" })
	if len(bars) == 0 {
		return errors.New("-chart needs the part \"check\"")
	}
	slices.SortFunc(bars, func(a, b figure) int { return cmp.Compare(a.value, b.value) })
	longest := bars[len(bars)-1].value
	x := func(value float64) float64 { return left + value/longest*(width-left-right) }
	bottom := top + pitch*len(bars)

	var svg bytes.Buffer
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">`, width, bottom+32)
	add(`<title>CPU time of one check</title>`)
	add(`<rect width="100%%" height="100%%" rx="6" fill="#fff"/>`)
	add(`<text x="16" y="28" font-size="16" font-weight="bold">CPU time of one check, in Ed25519 verifications (V)</text>`)
	add(`<text x="16" y="48" fill="#59636e">Shorter is better. Only Mandat's bars include revocation, replay and a written record.</text>`)
	for tick := 0.0; tick <= longest; tick += 2 {
		add(`<path d="M%.1f %dV%d" stroke="#e4e7eb"/>`, x(tick), top-6, bottom)
		add(`<text x="%.1f" y="%d" text-anchor="middle" fill="#59636e">%g</text>`, x(tick), bottom+16, tick)
	}
	for i, f := range bars {
		y, colour := top+pitch*i, "#9aa4af"
		if f.bar.ours {
			colour = "#0b62c4"
		}
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+16, html.EscapeString(f.bar.label))
		add(`<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`, left, y, x(f.value)-left, thickness, colour)
		add(`<text x="%.1f" y="%d" stroke="#fff" stroke-width="4" paint-order="stroke">%.2f V</text>`, x(f.value)+6, y+16, f.value)
	}
	add(`</svg>`)
	return os.WriteFile(path, svg.Bytes(), 0o644) //nolint:gosec // a picture for the docs
}
