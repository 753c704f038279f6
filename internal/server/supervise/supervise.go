// Package supervise decides the calls that need shared state or a person.
//
// For one call it checks the stop, applies policy, charges the budgets, uses up
// an approval and records the decision, all in one transaction. Each step can
// only refuse what the grant allows, and a refused call is charged nothing.
// Calls that wait in the same queue share that transaction.
//
// To follow a call, read ask.go, call.go, decide.go and sitting.go, and then
// budget.go and release.go. What people do with a request begins in answer.go.
package supervise

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/policy"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/server/webhook"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	defaultExpiry = 15 * time.Minute
	// approvedFor is how long an agent has to make a call once it is approved.
	approvedFor = time.Hour
	maxStanding = 90 * 24 * time.Hour
	// keepEnded is how long ended requests are listed. The log keeps their steps.
	keepEnded = 30 * 24 * time.Hour
	// keepRulings outlasts any token, and so any repeat of an attempt.
	keepRulings = 10 * time.Minute

	// People have to read what they approve.
	maxApprovalArgs = 256 << 10
	maxPlanArgs     = 1 << 20
	maxPlanCalls    = 100
	maxOpenPerTree  = 200
	maxOpenPerLead  = 2000
	// openPerSubject is left to each user of a lead that is at its limit, so that none can shut out the rest.
	openPerSubject = maxPlanCalls
	// maxStandingGiven bounds those of a person without a role, which others' calls and lists must read.
	maxStandingGiven = 500
	maxPending       = 100
	maxNoteBytes     = 1024
	maxNameBytes     = 256 // a tool's id, or its definition's hash
	pageSize         = 100
	maxPageArgs      = 2 << 20 // ends a page early
)

// Config sets up a Supervisor. All of it may be left out.
type Config struct {
	Policy *policy.Watched
	// Expiry is how long a request waits for an answer.
	Expiry  time.Duration
	Webhook *webhook.Sender
	// PasskeysRequired makes only the approvals count that a passkey signed.
	PasskeysRequired bool
}

// Supervisor is safe for concurrent use.
type Supervisor struct {
	Config
	a        *authority.Authority
	awaiters atomic.Int64 // agents in Await
	looks    *semaphore.Weighted
	refusals *event.Refusals
	waiting  *authority.Crowd[*waiter]
}

// New returns a supervisor whose upkeep runs until the authority is closed.
func New(a *authority.Authority, config Config) *Supervisor {
	config.Expiry = cmp.Or(config.Expiry, defaultExpiry)
	s := &Supervisor{Config: config, a: a, looks: semaphore.NewWeighted(awaitLooks), refusals: event.NewRefusals(a.Log)}
	s.waiting = authority.NewCrowd(a, 0, s.newSitting)
	a.Every(time.Second, "end lapsed approvals", s.endLapsed)
	a.Every(time.Minute, "forget old budgets and approvals", s.forget)
	if s.Webhook != nil {
		a.Every(noticeEvery, "call the approvals webhook", s.notify)
	}
	return s
}

// Unrecorded counts the refusals that were repeats, and so have no entry.
func (s *Supervisor) Unrecorded() uint64 { return s.refusals.Unrecorded() }

func isMissing(err error) bool { return errors.Is(err, store.ErrNotFound) }
