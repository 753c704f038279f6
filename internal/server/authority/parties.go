package authority

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
)

// Enrol adds a lead, a verifier or an operator. Repeating it changes nothing.
func (a *Authority) Enrol(ctx context.Context, by Requester, e api.Enrolment) (api.Party, error) {
	var enrolled store.Party
	err := a.Change(ctx, by, MayEnrol, func(tx *store.Tx) (err error) {
		if err = keepKeysApart(by, e.Kind); err == nil {
			enrolled, err = a.enrol(tx, by, e)
		}
		return err
	})
	if err != nil {
		return api.Party{}, err
	}
	return asEnrolled(enrolled)
}

// EnrolFirstOperator makes a key the admin, unless there is an operator already.
// Of replicas that start together, only the one that enrols it is asked for a key.
func (a *Authority) EnrolFirstOperator(ctx context.Context, makeKey func() (did.DID, error)) (enrolled bool, err error) {
	err = a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		operators, err := tx.Parties(api.Operator, "", 1)
		if enrolled = len(operators) == 0; err != nil || !enrolled {
			return err
		}
		// A restore may have banned them all. Then "operator recover" decides who is next.
		used, err := tx.NameWasUsed(api.Operator, "operator")
		if enrolled = !used; err != nil || used {
			return err
		}
		key, err := makeKey()
		if err != nil {
			return err
		}
		_, err = a.enrol(tx, Requester{}, api.Enrolment{Kind: api.Operator, Name: "operator", DID: key, Roles: []api.Role{api.Admin}})
		return err
	})
	return enrolled && err == nil, err
}

func (a *Authority) enrol(tx *store.Tx, by Requester, e api.Enrolment) (store.Party, error) {
	m, err := a.newAmendment(tx, by)
	if err != nil {
		return store.Party{}, err
	}
	p, err := m.newParty(e)
	if err != nil {
		return p, err
	}
	if old, err := tx.Party(p.DID); !errors.Is(err, store.ErrNotFound) {
		if err == nil {
			p.Attributes, err = mergeAttributes(old, e.Attributes)
		}
		if p.CreatedMS = old.CreatedMS; err != nil || old == p {
			return p, err
		} else if p.Keyless() { // found by its name
			return p, checkFree(tx.Reader, p, m.known)
		}
		return p, errKeyTaken(old)
	}
	err = m.create(&p)
	return p, err
}

// newParty checks an enrolment, and puts it in the form that is stored.
func (m *amendment) newParty(e api.Enrolment) (p store.Party, err error) {
	p = store.Party{
		DID: e.DID.String(), Kind: e.Kind, Name: e.Name, Owner: e.Owner,
		RuleOfTwo: e.RuleOfTwo, SignIn: e.SignIn, UsersOnly: e.UsersOnly, AcceptBearer: e.AcceptBearer,
	}
	switch {
	case e.DID.IsZero() && !e.Keyless():
		return p, api.InvalidRequest.Errorf("the enrolment has no did")
	case !partyName().MatchString(e.Name) || checkName(api.InvalidRequest, e.Name) != nil:
		return p, api.InvalidRequest.Errorf("%.70q is not a valid name", e.Name).
			WithHint("use up to 63 lower-case letters, digits, dots, dashes and underscores, starting with a letter or digit")
	case e.RuleOfTwo && e.Kind != api.Lead:
		return p, api.InvalidRequest.Errorf("only a lead has the Rule of Two")
	case len(e.Attributes) > 0 && e.Kind != api.Lead:
		return p, api.InvalidRequest.Errorf("only a lead has attributes")
	case (e.Keyless() || e.UsersOnly) && e.Kind != api.Lead:
		return p, api.InvalidRequest.Errorf("only a lead has workload, sign_in or users_only")
	case e.AcceptBearer && e.Kind != api.Verifier:
		return p, api.InvalidRequest.Errorf("only a verifier has accept_bearer")
	case (len(e.Grant) > 0) != (e.Kind == api.Lead), (e.Audience != "") != (e.Kind == api.Verifier), (len(e.Roles) > 0) != (e.Kind == api.Operator):
		return p, api.InvalidRequest.Errorf("a lead needs a grant, a verifier an audience and an operator a role, and none takes another's")
	}
	switch e.Kind {
	case api.Lead:
		if p.Ceiling, err = newCeiling(e.Grant, m.known); err == nil {
			err = m.settleProof(&p, e)
		}
	case api.Verifier:
		var u audience.URL
		if u, err = audience.Parse(e.Audience); err != nil {
			err = api.InvalidRequest.Errorf("the audience: %v", err).WithHint("give the URL that agents will call")
		}
		p.Audience = u.String()
	case api.Operator:
		p.Roles = JoinRoles(slices.Compact(slices.Sorted(slices.Values(e.Roles))))
		if slices.ContainsFunc(e.Roles, func(role api.Role) bool { return !slices.Contains(MayLook.roles, role) }) {
			err = api.InvalidRequest.Errorf("unknown role").WithHint("the roles are: %s", JoinRoles(MayLook.roles))
		}
	default:
		err = api.InvalidRequest.Errorf("the kind must be lead, verifier or operator")
	}
	if err == nil {
		p.Attributes, err = mergeAttributes(p, e.Attributes)
	}
	if err != nil {
		return p, err
	}
	return p, CheckText(api.InvalidRequest, "the owner", e.Owner, maxNoteBytes)
}

// newCeiling fills in a lead's defaults, and returns the grant as JSON.
func newCeiling(text jsontext.Value, known verifiers) (string, error) {
	if len(text) > maxCeilingBytes {
		return "", api.TooLarge.Errorf("the grant is over %d bytes", maxCeilingBytes)
	}
	var request grant.Request
	if err := request.UnmarshalJSON(text); err != nil {
		return "", GrantError(err)
	}
	ceiling, err := request.MapAudience(known.canonical).Ceiling()
	if err != nil {
		return "", GrantError(err)
	}
	if len(ceiling.Audience()) == 0 {
		return "", api.InvalidTarget.Errorf("the grant reaches no verifier").WithHint("give it an audience, or tools such as files/*")
	}
	for _, name := range ceiling.Audience() {
		if _, enrolled := known.urls[name]; !enrolled && !isURL(name) {
			return "", api.InvalidTarget.Errorf("the grant names the verifier %q, which is not enrolled", name).
				WithHint("take it out of the grant, or enrol it first: mandat verifier add %s --audience URL --out %s.json", name, name)
		}
	}
	encoded, err := ceiling.MarshalJSON()
	return string(encoded), err
}

// checkFree refuses a name or an audience that is taken.
func checkFree(r store.Reader, p store.Party, known verifiers) error {
	if _, err := r.PartyNamed(p.Kind, p.Name); err == nil {
		return api.Conflict.Errorf("the %s %q is already enrolled", p.Kind, p.Name).WithHint("choose another name")
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if p.Kind != api.Verifier {
		return nil
	}
	used, err := r.NameWasUsed(p.Kind, p.Name)
	switch {
	case err != nil:
		return err
	case used || p.Name == HostVerifier:
		return api.Conflict.Errorf("the verifier name %q is taken for good, since grants may still name it", p.Name).WithHint("choose another name")
	case known.names[p.Audience] != "":
		return api.Conflict.Errorf("%s is the audience of the verifier %q", p.Audience, known.names[p.Audience]).
			WithHint("give each verifier its own URL; replicas of one verifier share its credential")
	case len(known.byDID) >= maxVerifiers:
		return api.LimitExceeded.Errorf("there are %d verifiers, which is the limit", maxVerifiers)
	}
	return nil
}

// DescribeParty returns a party as operators see it.
func DescribeParty(r store.Reader, p store.Party) (api.Party, error) {
	described, err := asEnrolled(p)
	if err != nil || p.Kind != api.Lead {
		return described, err
	}
	_, err = r.Blocking(p.DID, p.DID)
	described.Stopped, err = store.Found(err)
	return described, err
}

func asEnrolled(p store.Party) (api.Party, error) {
	id, err := did.Parse(p.DID)
	e := api.Enrolment{
		Kind: p.Kind, Name: p.Name, DID: id, Owner: p.Owner, Audience: p.Audience, Roles: RolesOf(p),
		RuleOfTwo: p.RuleOfTwo, SignIn: p.SignIn, UsersOnly: p.UsersOnly, AcceptBearer: p.AcceptBearer,
	}
	if p.Provider != "" && err == nil {
		e.Workload, err = workloadOf(p)
	}
	if p.Attributes != "" && err == nil {
		e.Attributes, err = attributesOf(p)
	}
	if p.Ceiling != "" {
		e.Grant = jsontext.Value(p.Ceiling)
	}
	return api.Party{Enrolment: e, Created: store.Time(p.CreatedMS)}, err
}

// Enrolled refuses a caller that is no party at all.
func (a *Authority) Enrolled(ctx context.Context, by Requester) error {
	p, err := a.Store.Read(ctx).Party(by.DID.String())
	if known, err := store.Found(err); err != nil || (known && p.RemovedMS == 0) {
		return err
	}
	if p.RemovedMS != 0 {
		return api.AccessDenied.Errorf("%s is not enrolled: the key of the %s %q was removed or replaced", by.DID, p.Kind, p.Name)
	}
	return api.AccessDenied.Errorf("%s is not enrolled as an operator", by.DID).
		WithHint("use an operator's credential, such as operator.json in the authority's data folder")
}
