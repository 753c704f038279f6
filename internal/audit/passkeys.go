package audit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/webauthn"
)

// That a first passkey is its owner's is the authority's word. All that the passkey then
// signs, a further passkey too, is checked here.

// maxApproverBytes bounds what is shelved with each of a statement's answers.
const maxApproverBytes = 1 << 10

// openStatement returns the statement that an entry holds, if it has one, and checks
// that the key in the entry signed it.
func openStatement(e *event.Event) (*event.Statement, error) {
	var signed *event.Signature
	if e.Approval != nil {
		signed = e.Approval.Signed
	} else if e.Passkey != nil {
		signed = e.Passkey.Signed
	}
	if signed == nil || len(signed.Statement) == 0 {
		return nil, nil
	}
	var s event.Statement
	challenge, err := event.Challenge(signed.Statement)
	switch {
	case err != nil || challenge != signed.Challenge || json.Unmarshal(signed.Statement, &s) != nil:
		return nil, errors.New("the statement is not the one whose hash the passkey signed")
	case api.PasskeyIDOf(signed.PublicKey) != signed.Passkey:
		return nil, errors.New("the public key is not that of the passkey which the entry names")
	case len(s.Approver) > maxApproverBytes || (s.Always != nil && (len(s.Answers) != 1 || !s.Answers[0].Approve)),
		slices.ContainsFunc(s.Answers, func(a event.StatedAnswer) bool { return !api.ApprovalID.Matches(a.ID) }):
		return nil, errors.New("the statement is none that an authority makes")
	case e.Time.Sub(s.Time).Abs() > maxAge:
		return nil, errors.New("the statement was signed at another time than the entry's")
	}
	site, err := webauthn.SiteOf(s.Issuer)
	if err == nil {
		err = site.Verify(signed)
	}
	if err != nil {
		return nil, fmt.Errorf("the passkey's signature: %w", err)
	}
	return &s, nil
}

// checkSigner holds a statement to the passkeys on record. Retention takes none of their entries.
func (c *chains) checkSigner(signed *event.Signature, s *event.Statement) (finding, err error) {
	held, found, err := c.shelf.get(passkeyKey(signed.Passkey))
	switch key := held.Passkey; {
	case err != nil:
		return nil, err
	case !found || key == nil:
		return fmt.Errorf("the passkey %s is not on record", signed.Passkey), nil
	case key.Step != event.PasskeyAdded:
		return fmt.Errorf("the passkey %s had been removed", key.ID), nil
	case key.Owner != s.Approver || key.DID != s.DID:
		return fmt.Errorf("the passkey %s is not that of %.80q", key.ID, s.Approver), nil
	case key.Issuer != s.Issuer:
		return fmt.Errorf("the passkey %s is for another authority than the statement", key.ID), nil
	}
	return nil, nil
}

// takePasskey follows who has which passkey. Someone who has one gets another only with its consent.
func (c *chains) takePasskey(key *event.Passkey, s *event.Statement) (finding, err error) {
	held, known, err := c.shelf.get(passkeyKey(key.ID))
	if err != nil {
		return nil, err
	}
	owner, _, err := c.shelf.get(ownerKey(key.Issuer, key.DID))
	if err != nil {
		return nil, err
	}
	added, stated := key.Step == event.PasskeyAdded, ""
	if s != nil {
		if stated = s.Remove; added {
			stated = s.Add
		}
		if finding, err := c.checkSigner(key.Signed, s); finding != nil || err != nil {
			return finding, err
		}
	}
	switch was := held.Passkey; {
	case key.ID != api.PasskeyIDOf(key.PublicKey):
		return errors.New("the passkey's id is not that of its public key"), nil
	case added && known:
		return errors.New("the passkey was added before"), nil
	case !added && (was == nil || was.Step != event.PasskeyAdded || was.DID != key.DID || was.Issuer != key.Issuer):
		return errors.New("it removes a passkey that its owner did not have"), nil
	case s == nil && (key.Signed != nil || (added && owner.Passkeys > 0)),
		s != nil && (stated != key.ID || s.DID != key.DID || s.Approver != key.Owner || s.Issuer != key.Issuer):
		return errors.New("no passkey of its owner's signed this change"), nil
	case added:
		owner.Passkeys++
	default:
		owner.Passkeys--
	}
	kept := event.Passkey{ID: key.ID, Step: key.Step, Owner: key.Owner, DID: key.DID, Issuer: key.Issuer}
	return nil, errors.Join(c.shelf.put(fact{Key: passkeyKey(key.ID), Passkey: &kept}), c.shelf.put(fact{Key: ownerKey(key.Issuer, key.DID), Passkeys: owner.Passkeys}))
}
