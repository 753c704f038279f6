package audit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// A lead without a key signs nothing. For its root the log has the authority's word on a
// workload's token, or a person's mandate. The holder's link, which is made with that
// root, has the holder's own proof unless it is a bearer's.

// opening is what the root of such a lead says of the one link that may follow it.
type opening struct {
	Origin event.Origin `json:"origin"`
	// Key, if set, is the thumbprint of the only key that may hold it.
	Key    string `json:"key,omitzero"`
	Bearer bool   `json:"bearer,omitzero"`
}

// checkProof refuses a root that what proves its lead could not have started.
func checkProof(d *event.Delegation, lead api.Enrolment) error {
	forItself := d.Subject == d.Lead
	switch {
	case lead.Keyless() != (d.Origin != nil):
		return errors.New("its lead is proved by something else than the entry says")
	case forItself && (lead.UsersOnly || lead.SignIn):
		return errors.New("its lead acts only for users")
	case d.Origin == nil:
		return nil
	case d.Onward != "" || lead.SignIn != (d.Origin.Mandate != "") || lead.SignIn == (d.Origin.Workload != nil):
		return errors.New("its origin is not of the kind that proves its lead")
	case lead.SignIn:
		return nil
	}
	seen, wanted := d.Origin.Workload, lead.Workload
	if sub, listed := wanted.Claims["sub"]; !forItself || seen.Provider != wanted.Provider || !maps.Equal(seen.Claims, wanted.Claims) || (listed && sub != seen.Subject) {
		return errors.New("its workload is not the one that proves its lead")
	}
	return nil
}

// open returns what may follow a root that has an origin, and uses up its mandate.
func (c *chains) open(d *event.Delegation, gaps bool) (o *opening, finding, err error) {
	o = &opening{Origin: *d.Origin}
	if d.Origin.Mandate == "" {
		return o, nil, nil
	}
	held, found, err := c.shelf.get(mandateKey(d.Origin.Mandate))
	c.shelf.drop(mandateKey(d.Origin.Mandate))
	if o.Bearer = gaps; err != nil || (!found && gaps) { // retention keeps a delegation for longer than its mandate
		return o, nil, err
	} else if !found {
		return o, fmt.Errorf("the mandate %.40q is not in the log, or started a tree before", d.Origin.Mandate), nil
	}
	m := held.Mandate
	if o.Key, o.Bearer = m.Key, m.Bearer; m.Subject != d.Subject || m.Lead != d.Lead {
		return o, errors.New("its mandate is for another person or lead"), nil
	}
	own, errOwn := token.ParseGrant(string(d.Grant))
	allowed, errAllowed := token.ParseGrant(string(m.Grant))
	if finding = errors.Join(errOwn, errAllowed); finding == nil {
		finding = own.MapAudience(c.canonical).Within(allowed.MapAudience(c.canonical))
	}
	if finding != nil {
		finding = fmt.Errorf("it is not within what the person allowed: %w", finding)
	}
	return o, finding, nil
}

// checkHolder holds the second link to the root that was made with it.
func (c *chains) checkHolder(e *event.Event, own, root fact) error {
	d, o := e.Delegation, root.Opening
	holder, err := did.Parse(d.Agent)
	above := token.Delegation{Subject: root.Subject, Chain: root.Chain}
	switch {
	case err != nil:
		return err
	case o == nil || d.Onward != "" || !reflect.DeepEqual(o.Origin, *d.Origin):
		return errors.New("it has an origin, and is not the one holder of a root with the same")
	case d.Lead != above.Lead() || d.Subject != root.Subject || !bytes.Equal(d.Grant, root.Grant) || own.Chain.Last().Ends != root.Chain.Last().Ends:
		return errors.New("it has another lead, subject, grant or end than the root that was made with it")
	case c.stops.Check(above.Marks(stop.Forever)) != nil:
		return errors.New("it was made below a link that had been stopped")
	case o.Key != "" && o.Key != holder.Thumbprint():
		return errors.New("its holder is not the key that the mandate names")
	case e.Proof == "" && !o.Bearer:
		return errors.New("its holder signed nothing, and no mandate allowed a bearer")
	case e.Proof != "" && e.By != d.Agent:
		return errors.New("it was not asked for by its holder")
	case d.Bearer != (e.Proof == ""):
		return errors.New("it must have either its holder's proof or the mark of a bearer")
	case d.Bearer:
		return checkBearer(d)
	}
	return nil
}

func checkBearer(d *event.Delegation) error {
	granted, err := token.ParseGrant(string(d.Grant))
	if err == nil && (granted.Depth() != 0 || len(granted.Audience()) != 1) {
		err = errors.New("it is a bearer, and has depth left or not exactly one audience")
	}
	return err
}
