package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft/trial"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/text/hint"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitRefused = 3
)

// A problem is an error as the user sees it.
type problem struct {
	exit    int
	Code    string `json:"error"`
	Reason  string `json:"reason,omitzero"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitzero"`
	// Decision and Approval are ids from a verifier's refusal.
	Decision string `json:"decision,omitzero"`
	Approval string `json:"approval,omitzero"`
	// URL is where a person answers a request, or links an account.
	URL string `json:"url,omitzero"`
}

func (p *problem) Error() string { return p.Message }

func (p *problem) withHint(format string, args ...any) *problem {
	p.Hint = fmt.Sprintf(format, args...)
	return p
}

func failf(format string, args ...any) *problem {
	return &problem{exit: exitFailure, Code: "failure", Message: fmt.Sprintf(format, args...)}
}

func usagef(format string, args ...any) *problem {
	return &problem{exit: exitUsage, Code: "usage", Message: fmt.Sprintf(format, args...)}
}

func refusef(format string, args ...any) *problem {
	return &problem{exit: exitRefused, Code: "refused", Message: fmt.Sprintf(format, args...)}
}

// An exitCode ends the program with that code, and prints nothing.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// explain tells a refusal from a failure, and finds the hint.
func explain(err error) *problem {
	p := failf("%v", err)
	if e, ok := errors.AsType[*problem](err); ok {
		*p = *e
		p.Message = err.Error()
	} else if e, ok := errors.AsType[*sdk.Error](err); ok {
		p = &problem{exit: exitRefused, Code: e.Code, Reason: string(e.Reason), Message: e.Message, Hint: e.Hint, Approval: e.Approval, URL: e.URL}
	} else if e, ok := errors.AsType[*api.Error](err); ok {
		p.Code, p.Reason, p.Hint = e.Code, e.Reason, e.Hint
		if e.Status < http.StatusInternalServerError {
			p.exit = exitRefused
		}
	} else if e, ok := errors.AsType[*verify.Error](err); ok {
		p.Reason, p.Hint, p.Decision, p.Approval, p.URL = string(e.Reason), e.Hint, e.Decision, e.Approval, e.URL
		if e.Status() < http.StatusInternalServerError {
			p.exit, p.Code = exitRefused, "refused"
		}
	} else if e, ok := errors.AsType[*grant.Error](err); ok {
		p.Hint = e.Hint
		if errors.Is(e, grant.ErrDenied) {
			p.Reason = e.Field
		}
		if e.Unwrap() != nil {
			p.exit, p.Code = exitRefused, "refused"
		}
	} else {
		p.explainPlain(err)
	}
	p.Hint = cmp.Or(hint.Of(err), p.Hint)
	return p
}

// explainPlain is for the errors that have no members to tell of.
func (p *problem) explainPlain(err error) {
	switch {
	case errors.Is(err, trial.ErrNoAudience), errors.Is(err, local.ErrNotALead):
		p.exit, p.Code = exitRefused, "refused"
	case errors.Is(err, local.ErrDown):
		p.Hint = "run \"mandat doctor\""
	case errors.Is(err, client.ErrUnreachable):
		p.Hint = "check that \"mandat serve\" runs there; for a private certificate, give --ca FILE"
	}
}

// exit prints a command's error, and returns the exit code.
func (a *app) exit(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if !a.started {
		err = usagef("%v", err).withHint("%s", explain(err).Hint)
		a.json = a.json || slices.Contains(os.Args, "--json") // parsing may have stopped before it
	}
	p, label := explain(err), "error"
	switch p.exit {
	case exitRefused:
		label = "refused"
		if line := a.loginAgain(cmd.Context(), p); line != "" {
			p.Hint = "this sign-in is over; to sign in again, run: " + line
		}
	case exitUsage:
		p.Hint = cmp.Or(p.Hint, fmt.Sprintf("see \"%s --help\"", cmd.CommandPath()))
	}
	if p.Reason == "" {
		a.notef("%s: %s\n", label, p.Message)
	} else {
		a.notef("%s: %s (%s)\n", label, p.Message, p.Reason)
	}
	if p.Hint != "" {
		a.notef("hint: %s\n", p.Hint)
	}
	if a.json && !a.reported {
		_ = a.printJSON(p) // the exit code says enough
	}
	return p.exit
}
