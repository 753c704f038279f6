package console

import (
	"cmp"

	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/text/terminal"
)

// firstSteps is what an empty console tells an operator to do. The commands use what is enrolled already.
type firstSteps struct {
	report.Setup
	// These are words of a shell's command.
	VerifierName, LeadName, URL string
}

// Done reports whether no step is left. A coding agent needs no verifier to make calls.
func (s firstSteps) Done() bool { return s.Called && s.Lead.Name != "" }

func (c *Console) firstSteps(v *visit) (*firstSteps, error) {
	done, err := c.reports.Setup(v.ctx, v.by)
	if err != nil {
		return nil, err
	}
	return &firstSteps{
		Setup: done, VerifierName: cmp.Or(done.Verifier.Name, done.FreeName), LeadName: cmp.Or(done.Lead.Name, "lead"),
		URL: terminal.Word(cmp.Or(done.Verifier.Audience, "http://127.0.0.1:8471")),
	}, nil
}
