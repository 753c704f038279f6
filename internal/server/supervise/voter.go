package supervise

import (
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// MayApprove is the right of those whom `approvers` calls operators.
var MayApprove = authority.NewRight("answer or read requests for approval", api.Admin, api.Approver)

// voter is an operator or a person, as things stand now. No agent is one.
type voter struct {
	name string
	store.Viewer
}

// voterOf returns one whom no demand includes, for a party that is removed or blocked.
func (s *Supervisor) voterOf(r store.Reader, p store.Party) (voter, error) {
	v := voter{p.Name, store.Viewer{DID: p.DID, Operator: MayApprove.HeldBy(p)}}
	if p.Kind != api.Person || p.RemovedMS != 0 {
		return v, nil
	}
	person, err := r.Person(p.Name)
	if found, err := store.Found(err); !found {
		return v, err
	}
	if person.Blocked {
		v.Operator = false
	} else if id := s.a.Identify(person.Vouched); id != nil {
		v.Subject, v.Groups = id.Subject, s.a.Providers.ApproverGroups(id)
	}
	return v, nil
}

// asker returns whoever sent a request, if that is a signed-in person or an operator with the right.
func (s *Supervisor) asker(r store.Reader, by authority.Requester) (voter, error) {
	p, err := partyWith(r, by, MayApprove)
	if err != nil {
		return voter{}, err
	}
	return s.voterOf(r, p)
}

// partyWith returns whoever has signed in, or an operator's key that has the right.
func partyWith(r store.Reader, by authority.Requester, right authority.Right) (store.Party, error) {
	if by.Person == "" {
		return authority.Operator(r, by, right)
	}
	return authority.SignedInParty(r, by)
}

// among returns those of a list of approvers that include the voter, for a chain that acts for subject.
func (v voter) among(approvers grant.Approvers, subject string) grant.Approvers {
	return slices.DeleteFunc(slices.Clone(approvers), func(approver string) bool {
		switch approver {
		case api.ByOperators:
			return !v.Operator
		case api.BySubject:
			return v.Subject == "" || v.Subject != subject
		}
		group, isGroup := strings.CutPrefix(approver, api.ByGroup)
		return !isGroup || !slices.Contains(v.Groups, group)
	})
}

// askedAs returns the approvers by which a request's demands include the voter.
func (v voter) askedAs(a store.Approval) grant.Approvers {
	return v.among(approversOf(a.Demands), a.Subject)
}

// inChain reports whether the voter's party, or the key that they use, is an agent of a chain.
func (v voter) inChain(d store.Delegation, by authority.Requester) bool {
	return authority.InChain(d, v.DID) || authority.InChain(d, by.DID.String())
}
