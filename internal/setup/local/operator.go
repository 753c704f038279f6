package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/hint"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

// ErrNotALead says that a lead's key is another party's, or banned.
var ErrNotALead = errors.New("is not an enrolled lead, and cannot become one")

// Access is how init reaches the authority, and how what it installs will.
type Access struct {
	Data string
	// Program is Mandat, and Flags are what it needs to reach the authority.
	Program string
	Flags   []string
	// Reach starts the authority if need be.
	Reach func(context.Context) (*Operator, error)
}

// An Operator is init at an authority that answers.
type Operator struct {
	*client.Client
	// Data is the authority's folder, unless the operator's credential was named.
	Data string
	// PID is set if the authority has just been started.
	PID  int
	Warn func(string)
}

// HowToUpgrade says how to have this program take an older authority's place.
func (o *Operator) HowToUpgrade() string {
	a, found := find(o.Data)
	if !found || stat.Exists(a.Off()) {
		return "restart the authority with this program, and try again"
	}
	return "end the process \"mandat serve --data " + a.Dir + "\", or reboot, and init will start this release's"
}

// LoadLead returns the credential of a lead of this authority.
func (o *Operator) LoadLead(path string) (credential.Credential, error) {
	lead, err := credential.Load(path)
	if err == nil && lead.Issuer != o.Issuer {
		err = hint.With(fmt.Errorf("this project belongs to the authority at %s", lead.Issuer), "to move it, first run init with --undo")
	}
	return lead, err
}

// EnrolLead makes sure that the lead whose credential is at path exists, and has the grant.
// It returns the lead's whole name, and whether it had another grant.
func (o *Operator) EnrolLead(ctx context.Context, path, name string, ceiling grant.Request) (enrolled string, applied bool, err error) {
	lead, err := o.LoadLead(path)
	if errors.Is(err, fs.ErrNotExist) {
		lead = credential.Credential{Issuer: o.Issuer, Key: did.NewKey()}
		err = lead.Save(path)
	}
	if err != nil {
		return "", false, err
	}
	id := lead.Key.DID().String()
	e := api.Enrolment{Kind: api.Lead, Name: name + "-" + strings.ToLower(id[len(id)-4:]), DID: lead.Key.DID()}
	if e.Grant, err = ceiling.MarshalJSON(); err != nil {
		return "", false, err
	}
	if _, err = client.Call(ctx, o.Client, api.Enrol, e); !api.Conflict.Is(err) {
		return e.Name, false, err
	}
	// Ended by their holder rather than by the new grant, sessions can go on.
	sessions, err := session.Open(lead, o.Client)
	if err != nil {
		return "", false, err
	}
	if err := sessions.EndAll(ctx); err != nil {
		o.Warn("a session keeps its old grant, or is stopped: " + err.Error())
	}
	return e.Name, true, o.regrant(ctx, e)
}

// regrant gives the lead with e's key e's grant, and keeps what else it has.
func (o *Operator) regrant(ctx context.Context, e api.Enrolment) error {
	leads, err := o.Parties(ctx, api.Lead)
	if err != nil {
		return err
	}
	for _, lead := range leads {
		if lead.DID == e.DID {
			lead.Grant, lead.Attributes = e.Grant, nil // they stay
			_, err := client.Call(ctx, o.Client, api.Apply, api.Roster{Parties: []api.Enrolment{lead.Enrolment}})
			return err
		}
	}
	return hint.With(fmt.Errorf("%s %w", e.DID, ErrNotALead), "run init with --undo, and then again")
}

// EndConnectRoots has each connect take a new root, and so get a wider grant too.
// Its roots bear the lead's own name, and the hooks' do not.
func (o *Operator) EndConnectRoots(ctx context.Context, lead string) error {
	all, err := o.Delegations(ctx, api.DelegationQuery{Under: lead})
	for _, d := range all {
		if err == nil && d.Depth == 0 && d.State == api.Live && d.Name == lead {
			_, err = client.Call(ctx, o.Client, api.Revoke, api.StopRequest{Target: api.Target{Name: d.ID}, Reason: "mandat init applied another grant"})
		}
	}
	return err
}
