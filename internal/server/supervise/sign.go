package supervise

import (
	"context"
	"errors"
	"slices"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// Someone who has a passkey signs each approval, unless they send it with an enrolled key.
// Where passkeys are required, everyone does.

// counts reports whether a vote with this passkey's signature, or with none, counts now.
// What a removed passkey signed does not: a thief may have had it.
func (c *counter) counts(passkey string) (bool, error) {
	if passkey == "" {
		return !c.s.PasskeysRequired, nil
	}
	if inUse, known := c.passkeys[passkey]; known {
		return inUse, nil
	}
	key, err := c.r.Passkey(passkey)
	if err == nil {
		c.passkeys[passkey] = key.RemovedMS == 0
	}
	return c.passkeys[passkey], err
}

// approves reports whether the answer adds a yes.
func (c answering) approves() bool {
	return (c.standing != nil && !c.repeat) || slices.ContainsFunc(c.ballots, func(b ballot) bool { return b.approve && !b.repeat })
}

func (c answering) changes() bool {
	return c.approves() || slices.ContainsFunc(c.ballots, func(b ballot) bool { return !b.approve })
}

// Prompt returns what a passkey must sign for an answer, or nil if the asker has none or there is nothing to sign.
func (s *Supervisor) Prompt(ctx context.Context, by authority.Requester, answer api.ApprovalAnswer) (*passkey.Prompt, error) {
	r, keeper := s.a.Store.Read(ctx), passkey.On(s.a)
	keys, err := keeper.Own(ctx, by)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	c, err := s.checkAnswer(r, by, answer)
	if err != nil || !c.changes() {
		return nil, err
	}
	statement, err := s.statementOf(r, c, answer)
	if err != nil {
		return nil, err
	}
	prompt, err := keeper.Ask(keys, statement)
	if err == nil {
		prompt.Optional = !c.approves()
	}
	return prompt, err
}

func (s *Supervisor) statementOf(r store.Reader, c answering, answer api.ApprovalAnswer) (statement event.Statement, err error) {
	for _, b := range c.ballots {
		args, err := s.argsOf(r, b.ID)
		if err != nil {
			return statement, err
		}
		statement.Answers = append(statement.Answers, event.StatedAnswer{
			ID: b.ID, Delegation: b.Delegation, Tool: b.Tool, Definition: b.Definition, Scope: b.Scope,
			ArgsHash: event.HashArgs(b.ID, args), Approve: b.approve, Note: b.note,
		})
	}
	if st := c.standing; st != nil {
		statement.Always = &event.StatedAlways{Lead: st.Lead, Subject: st.Subject, Seconds: answer.Always.Seconds, Limit: st.Limit}
	}
	return statement, nil
}

// signature returns an answer's signature, or nil if it may do without one.
func (s *Supervisor) signature(tx *store.Tx, by authority.Requester, c answering, answer api.ApprovalAnswer) (*event.Signature, error) {
	keeper := passkey.On(s.a)
	keys, err := keeper.Of(tx.Reader, c.voter.DID)
	if err != nil || !c.changes() {
		return nil, err
	}
	if answer.Passkey == nil {
		if !c.approves() {
			return nil, nil
		}
		return nil, s.mayApproveUnsigned(by, len(keys) > 0, answer.ID)
	}
	statement, err := s.statementOf(tx.Reader, c, answer)
	if err != nil {
		return nil, err
	}
	signed, err := keeper.Take(tx, keys, statement, answer.Passkey)
	if _, refused := errors.AsType[*api.Error](err); refused && !c.approves() {
		return nil, nil // a denial stands without
	}
	return signed, err
}

func (s *Supervisor) mayApproveUnsigned(by authority.Requester, hasPasskey bool, id string) error {
	onCommandLine, why := by.Proof != "", "you have a passkey, and it must sign your approvals"
	// A person's command line is no enrolled key: their cookie can sign one in.
	enrolledKey := onCommandLine && by.Person == ""
	switch {
	case s.PasskeysRequired:
		why = "this authority counts only approvals that a passkey signed"
	case !hasPasskey || enrolledKey:
		return nil
	}
	switch {
	case onCommandLine:
		return api.AccessDenied.Errorf("nothing was approved: %s", why).
			WithHint("approve at %s%s/approvals/%s; \"mandat console %[3]s\" signs you in there", s.a.Issuer, api.ConsolePath, id)
	case hasPasskey:
		return passkey.MustSign()
	}
	return api.InvalidRequest.Errorf("nothing was approved: %s, and you have none", why).WithHint("Add one at %s.", passkey.On(s.a).Page())
}

// signer gives each step of one answer its signature. Only the first gets all of it.
type signer struct{ next *event.Signature }

func (s *signer) passkey() string {
	if s.next == nil {
		return ""
	}
	return s.next.Passkey
}

func (s *signer) sign(step *event.Approval) event.Event {
	step.Signed, s.next = s.next, s.next.Short()
	return event.Event{Approval: step}
}
