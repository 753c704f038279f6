package main

import (
	"fmt"
	"io"
	"runtime"
	"text/tabwriter"
	"time"
)

// figure is one row of the report. It meets a target by not exceeding it, or a floor by reaching it.
type figure struct {
	work   string
	value  float64
	unit   string
	target float64 // zero for none
	floor  float64 // likewise
	detail string
	bar    bar
}

func (r *run) report(f figure) {
	if r.postgres != "" {
		f.work += ", on Postgres"
	}
	r.figures = append(r.figures, f)
}

func (r *run) print(out io.Writer) {
	fmt.Fprintf(out, "%s %s/%s, %d cores, scale %g\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), r.scale)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "work\tfigure\ttarget\t\tdetail")
	for _, f := range r.figures {
		var target, verdict string
		if f.target > 0 {
			if target, verdict = fmt.Sprintf("%g %s", f.target, f.unit), "met"; f.value > f.target {
				verdict = "MISSED"
			}
		}
		if f.floor > 0 {
			if target, verdict = fmt.Sprintf("≥ %.2f %s", f.floor, f.unit), "met"; f.value < f.floor {
				verdict = "MISSED"
			}
		}
		fmt.Fprintf(table, "%s\t%.2f %s\t%s\t%s\t%s\n", f.work, f.value, f.unit, target, verdict, f.detail)
	}
	_ = table.Flush()
}

func micros(d time.Duration) string { return fmt.Sprintf("%.0f µs", d.Seconds()*1e6) }

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1e3) }
