package audit_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/audit"
)

// endless repeats a text, and fails once far more was read than a refusal needs.
type endless struct {
	text string
	read int
}

var errNeverEnds = errors.New("the reader did not give up")

func (e *endless) Read(p []byte) (int, error) {
	if e.read > 40<<20 {
		return 0, errNeverEnds
	}
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for _, c := range []struct{ start, repeated, want string }{
		{"", "a", "the line is over"},
		{"", "\n", "in a row are blank"},
		{"{\n", " \r\n", "not a line"},
		{"", "y\n", "not a line"},
		{"", "{}\n", "neither an entry"},
	} {
		file := func() io.Reader {
			return io.MultiReader(strings.NewReader(c.start), &endless{text: strings.Repeat(c.repeated, 4096)})
		}
		report, err := audit.Verify(t.Context(), file(), audit.Options{})
		if err != nil || len(report.Problems) == 0 || !strings.Contains(report.Problems[0].Message, c.want) {
			t.Errorf("%+q: %v, %v", c, report.Problems, err)
		}
		if _, err := audit.LastCheckpoint(file()); err == nil || errors.Is(err, errNeverEnds) {
			t.Errorf("%+q as an earlier checkpoint: %v", c, err)
		}
	}
}

func FuzzVerify(f *testing.F) {
	const hash = `"47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="`
	f.Add(`{"index":0,"hash":` + hash + `,"tree":` + hash + "}\n" + `{"version":1,"checkpoint":"a\n1\nb\n\n"}`)
	f.Add("{\n" + `"version":1,"index":0,"hash":` + hash + `,"entry":{},"inclusion":[],"checkpoint":"a"` + "\n}\n")
	f.Fuzz(func(t *testing.T, file string) {
		if report, err := audit.Verify(t.Context(), strings.NewReader(file), audit.Options{}); err != nil || len(report.Problems) == 0 {
			t.Fatalf("a file that no key signed: %+v, %v", report, err)
		}
	})
}
