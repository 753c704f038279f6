package event

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
)

// Above what a token and a proof can hold.
const (
	maxSubjectBytes = 2 << 10
	maxProofBytes   = 8 << 10
)

// CheckShipped returns nil if the named verifier could have made the decision.
func (d *Decision) CheckShipped(verifier string) error {
	// A clipped text may have grown by its replacement characters.
	long := func(text string) bool { return len(text) > 3*maxTextBytes }
	texts := slices.Concat([]string{d.Agent, d.Lead, d.Tool, d.Tier, d.Reason, d.ArgsHash}, d.Scope)
	switch {
	case d.Verifier != verifier || (d.Tool != "" && !strings.HasPrefix(d.Tool, verifier+"/")):
		return fmt.Errorf("the verifier %q can record decisions only in its own name", verifier)
	case d.Supervision != nil:
		return errors.New("only the authority records supervision")
	case !api.DecisionID.Matches(d.ID) || !api.DelegationID.Matches(d.Delegation) || d.Agent == "" || d.Time.Unix() <= 0:
		return errors.New("it lacks its id, time, delegation or agent")
	case (d.Verdict != Allowed || d.Reason != "" || d.Overrules) && (d.Verdict != Denied || d.Reason == ""):
		return errors.New("it must be allowed, or denied with a reason")
	case slices.ContainsFunc(texts, long) || len(d.Scope) > maxScopes || len(d.Subject) > maxSubjectBytes || len(d.Proof) > maxProofBytes:
		return errors.New("a field is too long")
	case d.Micros < 0 || strings.Contains(d.Agent+d.Subject+d.Tool, "\x00"):
		return errors.New("a field is malformed")
	}
	return nil
}

// AppendShipped appends the JSON of a verifier's decision, which has no
// supervision. It is written out because every call waits for it.
func (d *Decision) AppendShipped(out []byte) []byte {
	out = d.Time.AppendFormat(append(out, `{"time":"`...), time.RFC3339Nano)
	out = strconv.AppendInt(append(out, `","micros":`...), d.Micros, 10)
	for _, member := range [...][2]string{
		{`,"id":`, d.ID}, {`,"verifier":`, d.Verifier}, {`,"delegation":`, d.Delegation}, {`,"agent":`, d.Agent},
		{`,"lead":`, d.Lead}, {`,"subject":`, d.Subject}, {`,"tool":`, d.Tool}, {`,"tier":`, d.Tier},
		{`,"verdict":`, string(d.Verdict)}, {`,"reason":`, d.Reason}, {`,"args_hash":`, d.ArgsHash},
	} {
		if member[1] != "" {
			out = appendText(append(out, member[0]...), member[1])
		}
	}
	if d.Proof != "" { // it has been checked, so it is base64url and dots
		out = append(append(append(out, `,"proof":"`...), d.Proof...), '"')
	}
	if len(d.Scope) > 0 {
		out = append(out, `,"scope":[`...)
		for _, scope := range d.Scope {
			out = append(appendText(out, scope), ',')
		}
		out[len(out)-1] = ']'
	}
	if d.Overrules {
		out = append(out, `,"overrules":true`...)
	}
	return append(out, '}')
}

func appendText(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // it replaces invalid UTF-8, and the error only says so
	return out
}
