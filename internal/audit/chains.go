package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

// chains checks that every hop narrowed a live parent, and that every decision fits its hop.
type chains struct {
	shelf *shelf
	names map[string]string // verifiers' names, by URL
	keys  map[string]string // and by DID
	stops *stop.Set
	// verifiers holds every key that has been a verifier's.
	verifiers map[string]bool
	// epoch counts the stops so far. Their own numbers can repeat after a restore.
	epoch uint64
	// restored says that the log went back to a backup, and so may lack delegations.
	restored bool
}

func newChains() *chains {
	return &chains{shelf: newShelf(), names: map[string]string{}, keys: map[string]string{}, verifiers: map[string]bool{}, stops: stop.NewSet(0)}
}

func (c *chains) close() { c.shelf.close() }

// take returns what is wrong with an event, apart from any trouble in finding out.
func (c *chains) take(e *event.Event, report *Report) (finding, err error) {
	switch {
	case e.Enrolment != nil:
		err = c.enrol(e.Enrolment)
	case e.Change != nil:
		// From here on the old key starts nothing, or does so under the new ceiling.
		if was := e.Change.Before; was != nil && was.Kind == api.Lead {
			c.shelf.drop(was.DID.String())
		}
		if was := e.Change.Before; was != nil {
			delete(c.keys, was.DID.String())
		}
		if e.Change.After != nil {
			err = c.enrol(e.Change.After)
		}
	case e.Stop != nil:
		c.epoch++
		c.stops.Add(revocation.Entry{Number: c.epoch, Kind: e.Stop.Kind, Target: e.Stop.Target})
	case e.Restore != nil:
		c.restored = true
	case e.Mandate != nil:
		err = c.shelf.put(fact{Key: mandateKey(e.Mandate.ID), Mandate: e.Mandate})
	case e.Delegation != nil:
		report.Hops++
		return c.takeDelegation(e, report.Removed > 0 || c.restored)
	case e.Reissue != nil:
		return c.checkReissue(e.By, e.Reissue)
	case e.Decision != nil:
		held, found, err := c.shelf.get(e.Decision.Delegation)
		switch {
		case err != nil:
			return nil, err
		case found:
			return checkDecision(e.Decision, held), c.keepCall(e.Decision, held)
		case e.Decision.Verdict == event.Allowed && report.Removed == 0 && !c.restored:
			return fmt.Errorf("the verifier %q allowed a call under a delegation that the log lacks", e.Decision.Verifier), nil
		}
		report.Unchained++
	}
	return nil, err
}

func (c *chains) enrol(e *api.Enrolment) error {
	switch id := e.DID.String(); {
	case e.Kind == api.Verifier:
		c.names[e.Audience], c.keys[id], c.verifiers[id] = e.Name, e.Name, true
	case e.Kind == api.Operator || e.Kind == api.PersonKey:
		return c.shelf.put(fact{Key: operatorKey(id), Subject: e.Name})
	case e.Kind == api.Lead && len(e.Grant) > 0:
		return c.shelf.put(fact{Key: id, Grant: e.Grant, Lead: api.Enrolment{Name: e.Name, Workload: e.Workload, SignIn: e.SignIn, UsersOnly: e.UsersOnly}})
	}
	return nil
}

// takeDelegation is told whether the log may lack earlier entries.
func (c *chains) takeDelegation(e *event.Event, gaps bool) (finding, err error) {
	by, d := e.By, e.Delegation
	if _, repeated, err := c.shelf.get(d.ID); err != nil {
		return nil, err
	} else if repeated || !api.DelegationID.Matches(d.ID) {
		return errors.New("the delegation's id is malformed, or was used before"), nil
	}
	parent, found, err := c.shelf.get(cmp.Or(d.Parent, d.Lead))
	if err != nil {
		return nil, err
	}
	link := token.Link{ID: d.ID, Agent: d.Agent, Ends: jws.At(d.Ends), Epoch: c.epoch, Bearer: d.Bearer}
	// Past the limit there is a finding already, and the chains must not grow without end.
	own := fact{Key: d.ID, Subject: d.Subject, Chain: append(slices.Clip(parent.Chain[:min(len(parent.Chain), token.MaxLinks)]), link), Grant: d.Grant}
	switch {
	case !found:
		finding = errors.New("its parent or lead is not in the log")
	case d.Origin != nil && d.Parent != "":
		finding = c.checkHolder(e, own, parent)
		parent.Opening = nil
		err = c.shelf.put(parent)
	default:
		if finding = c.checkHop(by, d, own, parent); finding == nil && d.Origin != nil {
			own.Opening, finding, err = c.open(d, gaps)
		} else if finding == nil && d.Onward != "" {
			finding, err = c.checkOnward(by, d, parent, gaps)
		}
	}
	if err != nil {
		return nil, err
	}
	if finding != nil {
		finding = fmt.Errorf("delegation %s: %w", d.ID, finding)
	}
	return finding, c.shelf.put(own)
}

func (c *chains) checkHop(by string, d *event.Delegation, own, parent fact) error {
	child, err := own.open()
	if err != nil {
		return err
	}
	above, err := parent.open()
	if err != nil {
		return err
	}
	root := d.Parent == ""
	switch {
	case root != (len(above.Chain) == 0) || d.Lead != child.Lead():
		return errors.New("it has another lead than its parent")
	case d.Onward == "" && d.Origin == nil && by != child.Chain[max(len(above.Chain)-1, 0)].Agent:
		return errors.New("it was not made by its parent's holder")
	case d.Bearer:
		return errors.New("it is a bearer, and not the holder of a sign-in")
	case d.Ends.Sub(d.Created) > child.Grant.TTL():
		return errors.New("it outlives its own ttl")
	case root:
		return cmp.Or(checkProof(d, parent.Lead), child.Grant.MapAudience(c.canonical).Within(above.Grant.MapAudience(c.canonical)))
	case c.stops.Check(above.Marks(stop.Forever)) != nil:
		return errors.New("it was made below a link that had been stopped")
	}
	return child.Follows(above, c.canonical)
}

// checkReissue holds a resume to a delegation that no stop had killed, and to the key that made it.
func (c *chains) checkReissue(by string, r *event.Reissue) (finding, err error) {
	held, found, err := c.shelf.get(r.Delegation)
	d := token.Delegation{Subject: held.Subject, Chain: held.Chain}
	switch last := len(d.Chain) - 1; {
	case err != nil:
		return nil, err
	case !found || last < 1:
		return errors.New("it resumes a delegation that the log lacks"), nil
	case by != d.Chain[last-1].Agent || r.Agent != d.Chain[last].Agent || r.Subject != d.Subject:
		return errors.New("it resumes a delegation of another parent, agent or subject"), nil
	case c.stops.Check(d.Marks(stop.Forever)) != nil:
		return errors.New("it resumes a delegation that had been stopped"), nil
	}
	return nil, nil
}

func (f fact) open() (*token.Delegation, error) {
	granted, err := token.ParseGrant(string(f.Grant))
	return &token.Delegation{Subject: f.Subject, Chain: f.Chain, Grant: granted}, err
}

// checkDecision cannot judge the arguments, which the log does not hold.
func checkDecision(d *event.Decision, held fact) error {
	if len(held.Chain) == 0 || d.Agent != held.Chain.Last().Agent || d.Subject != held.Subject || d.Lead != held.Chain[0].Agent {
		return fmt.Errorf("the verifier %q names another agent, lead or subject than the delegation has", d.Verifier)
	}
	// The mark may be missing: it is taken off for an older authority.
	if d.Bearer && !held.Chain.Last().Bearer {
		return fmt.Errorf("the verifier %q took a token for a bearer that is bound to a key", d.Verifier)
	}
	if d.Verdict != event.Allowed {
		return nil
	}
	if d.Time.After(held.Chain.Last().Ends.Time().Add(maxAge)) {
		return fmt.Errorf("the verifier %q allowed a call after the delegation had ended", d.Verifier)
	}
	granted, err := token.ParseGrant(string(held.Grant))
	if err != nil {
		return err
	}
	var tier grant.Tier
	lacks := func(scope string) bool { return !slices.Contains(granted.Scope(), scope) }
	if slices.ContainsFunc(d.Scope, lacks) || tier.UnmarshalText([]byte(d.Tier)) != nil ||
		(d.Tool != "" && !event.Clipped(d.Tool) && !granted.Offers(d.Tool, tier)) {
		return fmt.Errorf("the verifier %q allowed a scope, tool or tier that the delegation lacks", d.Verifier)
	}
	return nil
}

// canonical spells an audience as its verifier's name, if it has one by now.
func (c *chains) canonical(nameOrURL string) string {
	u, err := audience.Parse(nameOrURL)
	if err != nil {
		return nameOrURL
	}
	return cmp.Or(c.names[u.String()], u.String())
}
