package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft/trial"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/wording"
)

func (a *app) replay(ctx context.Context, files trial.Files, f checkFlags) (err error) {
	var tier grant.Tier
	if f.tier != "" {
		if tier, err = parseTier(f.tier); err != nil {
			return err
		}
	}
	from := callFile{path: f.calls}
	r, err := files.Replay(a.readCalls(ctx, &from), tier)
	if err != nil {
		return err
	}
	r.Skipped = from.skipped
	if err := a.report(r, func() { a.printReplayed(r, fileName(f.calls)) }); err != nil || r.Denied == 0 {
		return err
	}
	return refusef("the grant denies %d of %s", r.Denied, wording.Count(r.Allowed+r.Confirmed+r.Denied, "call"))
}

func (a *app) printReplayed(r trial.Replay, journalName string) {
	unshown := r.Denied
	for _, group := range r.Denials {
		unshown -= group.Count
		a.printf("%s: %s\n", strings.TrimSuffix(wording.Count(group.Count, "call")+" of "+group.Tool, " of "), withReason(group.Message, group.Reason))
		a.printf("  rule: %s\n", group.Rule.String())
		if group.Hint != "" {
			a.printf("  hint: %s\n", group.Hint)
		}
		for _, call := range group.Calls {
			a.printf("  %s\n", describeDenied(call, journalName))
		}
		if more := group.Count - len(group.Calls); more > 0 {
			a.printf("  and %d more\n", more)
		}
		a.printf("\n")
	}
	if unshown > 0 {
		a.printf("other rules deny %s\n\n", wording.Count(unshown, "more call"))
	}
	a.printf("%d allowed, %d confirmed, %d denied", r.Allowed, r.Confirmed, r.Denied)
	if r.DeniedBefore > 0 {
		a.printf(" (%d of them in the journal too)", r.DeniedBefore)
	}
	if r.Skipped > 0 {
		a.printf("; %s skipped", wording.Count(r.Skipped, "line"))
	}
	a.printf("\n")
	if r.Confirmed > 0 {
		a.printf("a confirmed call runs only once a person says yes\n")
	}
}

func describeDenied(c trial.DeniedCall, journalName string) string {
	text := fmt.Sprintf("line %d", c.Line)
	if c.File != journalName {
		text += " of " + c.File
	}
	if c.Value != nil {
		text += ": " + showValue(c.Argument, c.Value)
	}
	return text
}

// maxShown is how many characters of a value are printed as text.
const maxShown = 200

func showValue(argument string, value jsontext.Value) string {
	if value == nil {
		return ""
	}
	return argument + " = " + terminal.Shorten(string(value), maxShown)
}

func withReason(message, reason string) string {
	if message == "" || reason == "" {
		return message + reason
	}
	return message + " (" + reason + ")"
}
