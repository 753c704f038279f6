// Package doctor checks the authority, the clock, a project's hooks and the gateways, and says how to mend each fault.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/yamlfile"
	"github.com/mandat/mandat/sdk"
)

// The states of a Finding.
const (
	isWell  = "ok"
	isNote  = "note"
	isFault = "fault"
)

// A Finding is the result of one check.
type Finding struct {
	Part    string `json:"part"`
	State   string `json:"state"`
	Message string `json:"message"`
	Mend    string `json:"mend,omitzero"`
}

// Config is how the command line reaches its authority.
type Config struct {
	// Data is the data folder, and Flags end a line that acts on the same folder and authority.
	Data, Flags string
	// Operator returns the operator's credential, which is the data folder's own unless it is named.
	Operator        func() (credential.Credential, error)
	OperatorIsNamed bool
	SignIns         []SignIn
	Client          func(credential.Credential) (*client.Client, error)
	Agent           func(credential.Credential) (*sdk.Agent, error)
	// Hint returns what a command would advise after an error.
	Hint func(error) string
}

// An examination is one run. A check that needs a part with a fault is
// left out, so that each fault shows once.
type examination struct {
	Config
	// issuer is the authority's URL, if it can decide calls.
	issuer string
	// leads is nil unless the authority answers the operator.
	operator *client.Client
	leads    map[string]api.Party

	seenLeads map[string]bool // by their credentials' paths

	part     string
	findings []Finding
}

// Examine returns what it finds, and how much of that are faults. Like a hook, it starts what init had started.
func Examine(ctx context.Context, config Config) (findings []Finding, faults int) {
	e := &examination{Config: config, seenLeads: map[string]bool{}}
	projects := project.Guarded(e.Data)
	e.checkAuthority(ctx, projects)
	e.part = "sign-in"
	for _, own := range e.SignIns {
		e.checkSignIn(ctx, own)
	}
	if e.part = "hooks"; projects == nil {
		e.note("", "the working folder is in no project that \"mandat init claude-code\" or \"mandat init cursor\" has set up")
	}
	for _, p := range projects {
		e.checkHooks(ctx, p)
	}
	e.part = "gateways"
	e.checkGateways(ctx)
	for _, f := range e.findings {
		if f.State == isFault {
			faults++
		}
	}
	return e.findings, faults
}

func (e *examination) command(line string) string { return line + e.Flags }

func (e *examination) add(state, mend, format string, args ...any) {
	e.findings = append(e.findings, Finding{e.part, state, fmt.Sprintf(format, args...), mend})
}

func (e *examination) well(format string, args ...any)        { e.add(isWell, "", format, args...) }
func (e *examination) note(mend, format string, args ...any)  { e.add(isNote, mend, format, args...) }
func (e *examination) fault(mend, format string, args ...any) { e.add(isFault, mend, format, args...) }

// checkLead reports whether a lead can make calls. again is the init that set it up.
func (e *examination) checkLead(ctx context.Context, path, grantFile, again string) bool {
	e.seenLeads[path] = true
	own, err := credential.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		e.fault(again, "the lead's key, %s, is gone, so every call is denied", path)
		return false
	} else if err != nil {
		e.fault("rm "+terminal.Word(path)+" && "+again, "every call is denied: %v", err)
		return false
	}
	if e.issuer != "" && own.Issuer != e.issuer {
		e.note("give that one's operator with --as; or, to move it: "+again+" --undo && "+again, "the lead belongs to another authority, at %s", own.Issuer)
		return true
	}
	lead, enrolled := e.leads[own.Key.DID().String()]
	switch {
	case e.leads == nil:
		return e.issuer != ""
	case !enrolled:
		e.fault(again+" --undo && "+again, "the authority does not know the lead, so every call is denied")
		return false
	case lead.Stopped:
		e.fault(e.command("mandat resume "+lead.Name), "every call is denied, since the lead %s is stopped; after \"revoke --all\", give resume --all too", lead.Name)
		return false
	}
	if applied, err := e.hasGrant(ctx, lead, grantFile); err != nil {
		e.fault("mend it, then: "+again, "the grant cannot be applied: %v", err)
	} else if !applied {
		e.fault(again, "%s is not the grant that the lead %s has", grantFile, lead.Name)
	}
	return true
}

func (e *examination) hasGrant(ctx context.Context, lead api.Party, file string) (bool, error) {
	ceiling, err := yamlfile.ReadGrant(file)
	if err == nil {
		lead.Grant, err = ceiling.MarshalJSON()
	}
	if err != nil {
		return false, err
	}
	would, err := client.Call(ctx, e.operator, api.Apply, api.Roster{Parties: []api.Enrolment{lead.Enrolment}, DryRun: true})
	if api.AccessDenied.Is(err) {
		e.note("", "only an admin can see whether %s is applied", file)
		return true, nil
	}
	return len(would.Changes) == 0, err
}
