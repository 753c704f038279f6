package audit

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
)

// How an answer was signed.
const (
	byPasskey = "passkey"
	// byKey is a command line's proof. It covers the hash of a body that the record lacks, so it
	// shows that the key answered at that time, and not what it said.
	byKey    = "key"
	unsigned = "unsigned"
	// unchecked names a passkey, whose statement or owner is not in the file.
	unchecked = "unchecked"
)

// These bound a report. Further approvers are counted together, under no name.
const (
	maxApprovers     = 100_000
	maxListedKeys    = 20
	maxListedAnswers = 10_000
)

// Approver counts someone's answers: one for each call, and one for each standing approval.
type Approver struct {
	Name     string `json:"name"`
	Approved int64  `json:"approved"`
	Denied   int64  `json:"denied"`
	// The same answers, by how they were signed.
	Passkey   int64 `json:"passkey"`
	Key       int64 `json:"key"`
	Unsigned  int64 `json:"unsigned"`
	Unchecked int64 `json:"unchecked"`
	// Passkeys are the ids of those that signed.
	Passkeys []string `json:"passkeys"`
}

// Answer is one approval, denial or standing approval.
type Answer struct {
	ID       string    `json:"id"`
	Time     time.Time `json:"time"`
	Step     string    `json:"step"`
	Tool     string    `json:"tool"`
	ArgsHash string    `json:"args_hash,omitzero"`
	Approver string    `json:"approver"`
	// Signed is passkey, key, unsigned or unchecked, and Signer the passkey's id or the key's DID.
	Signed string `json:"signed"`
	Signer string `json:"signer,omitzero"`
}

func isAnswer(step *event.Approval) bool {
	return step.Step == string(api.Approved) || step.Step == string(api.Denied) || step.Step == event.StepStanding
}

func answerOf(e *event.Event, how string) Answer {
	step := e.Approval
	a := Answer{ID: step.ID, Time: e.Time, Step: step.Step, Tool: step.Tool, ArgsHash: step.ArgsHash, Approver: step.Operator, Signed: how}
	if step.Signed != nil {
		a.Signer = step.Signed.Passkey
	} else if how == byKey {
		a.Signer = e.By
	}
	for _, text := range []*string{&a.ID, &a.Tool, &a.ArgsHash, &a.Approver, &a.Signer} {
		*text = strings.Clone(event.Clip(*text))
	}
	return a
}

// approvers is by name.
type approvers map[string]*Approver

func (all approvers) count(a Answer) {
	name := a.Approver
	if all[name] == nil && len(all) >= maxApprovers {
		name = ""
	}
	if all[name] == nil {
		all[name] = &Approver{Name: name}
	}
	who := all[name]
	if a.Step == string(api.Denied) {
		who.Denied++
	} else {
		who.Approved++
	}
	*map[string]*int64{byPasskey: &who.Passkey, byKey: &who.Key, unsigned: &who.Unsigned, unchecked: &who.Unchecked}[a.Signed]++
	if a.Signed == byPasskey && len(who.Passkeys) < maxListedKeys && !slices.Contains(who.Passkeys, a.Signer) {
		who.Passkeys = append(who.Passkeys, a.Signer)
	}
}

func (all approvers) sorted() (list []Approver) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, *all[name])
	}
	return list
}

// takeApprovals checks what an entry of an export says of passkeys and approvals.
func (c *checker) takeApprovals(p *parsed) (finding, err error) {
	switch e, gaps := &p.event, c.report.Removed > 0 || c.chains.restored; {
	case e.Passkey != nil && p.forged == nil:
		return c.chains.takePasskey(e.Passkey, p.statement)
	case e.Decision != nil:
		return c.chains.takeRelease(e.Decision, gaps, &c.report)
	case e.Approval != nil && p.forged == nil:
		how, finding, err := c.chains.takeApproval(e, p.statement, gaps)
		if how == "" {
			return finding, err
		}
		a, wanted := answerOf(e, how), c.options.Approval
		if c.approvers.count(a); wanted != "" && (wanted == a.ID || wanted == e.Approval.Plan) && len(c.report.Answers) < maxListedAnswers {
			c.report.Answers = append(c.report.Answers, a)
		}
		return finding, err
	}
	return nil, nil
}

// signedByKey says whether an answer's proof, which has been checked, is by its approver's key and for an answer.
func (c *chains) signedByKey(e *event.Event) (how string, err error) {
	held, found, err := c.shelf.get(operatorKey(e.By))
	if found && held.Subject == e.Approval.Operator && provesAnswer(e.Proof) {
		return byKey, err
	}
	return unsigned, err
}

func provesAnswer(proof string) bool {
	var claims struct {
		URL      string `json:"htu"`
		BodyHash string `json:"bh"`
	}
	signed, err := jws.Parse(proof, token.MaxBytes)
	return err == nil && signed.DecodeInsecure(&claims) == nil && strings.HasSuffix(claims.URL, api.Answer.Path) && claims.BodyHash != ""
}

// takeLoneAnswer checks a receipt's answer against its own statement. Whose key signed, only an export shows.
func (c *checker) takeLoneAnswer(p *parsed) {
	e, s, how := &p.event, p.statement, unsigned
	if e.Approval == nil || !isAnswer(e.Approval) || p.forged != nil {
		return
	}
	switch step := e.Approval; {
	case s != nil:
		how = byPasskey
		if !slices.ContainsFunc(s.Answers, func(a event.StatedAnswer) bool {
			return (&vote{s.Approver, step.Signed.Passkey, s.Time, a, s.Always}).covers(e)
		}) {
			c.note(p, errNotSigned)
		}
	case step.Signed != nil:
		how = unchecked
	case provesAnswer(e.Proof):
		how = byKey
	}
	c.report.Answers = []Answer{answerOf(e, how)}
}
