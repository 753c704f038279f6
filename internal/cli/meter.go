package cli

import (
	"fmt"
	"io"
	"time"
)

// meter shows progress on one line of standard error, if that is a terminal.
type meter struct {
	out   io.Writer // nil to stay quiet
	what  string
	drawn time.Time
}

func (a *app) newMeter(what string, wanted bool) *meter {
	if !wanted || !isTerminal(a.stderr) {
		return &meter{}
	}
	return &meter{out: a.stderr, what: what}
}

// show takes a total of zero to mean that done counts bytes with no known end.
func (m *meter) show(done, total int64) {
	if m.out == nil || time.Since(m.drawn) < 200*time.Millisecond {
		return
	}
	if m.drawn = time.Now(); total > 0 {
		fmt.Fprintf(m.out, "\r%s: %d%%", m.what, 100*done/total)
	} else {
		fmt.Fprintf(m.out, "\r%s: %d MB", m.what, done/1e6)
	}
}

func (m *meter) clear() {
	if !m.drawn.IsZero() {
		fmt.Fprintf(m.out, "\r%*s\r", len(m.what)+16, "")
	}
}

// metered shows how much has been read.
type metered struct {
	io.Reader
	meter       *meter
	done, total int64
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.done += int64(n)
	m.meter.show(m.done, m.total)
	return n, err
}
