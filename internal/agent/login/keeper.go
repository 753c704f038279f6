package login

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
)

const (
	// poll is how often a waiting process looks at the file, which another may fill.
	poll         = 200 * time.Millisecond
	maxNoteBytes = 1 << 20
)

// A Keeper holds the sign-in in one file for a proxy, and asks for the next when that has ended.
//
// Processes share the file, and take turns to ask under a lock. Each opens a browser at
// most once for each delegation that has run out, and never for one that was stopped.
type Keeper struct {
	Path      string
	Authority *client.Client
	// Asked is what to ask for, until the file says otherwise.
	Asked credential.SignIn
	// Load makes an agent of the file's credential.
	Load func(credential.Credential) (*sdk.Agent, error)
	// Command is a shell's line that fills the same file.
	Command string
	Logger  *slog.Logger

	mu         sync.Mutex
	delegation string
	agent      *sdk.Agent // nil unless the delegation may be live
	stopped    bool
	browsed    bool     // the browser has had its turn since the last sign-in
	attempt    *attempt // the latest
}

// An attempt is this process's wait for its turn, and then its [Flow].
type attempt struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

// A note tells the other processes of the sign-in under way, or when the last one ended.
type note struct {
	Link    string    `json:"link,omitzero"`
	Browser bool      `json:"browser,omitzero"`
	At      time.Time `json:"at"`
}

// IsOver reports whether an error from an agent's Token says that its delegation is at an end.
func IsOver(err error) bool {
	e, ok := errors.AsType[*sdk.Error](err)
	return ok && (e.Code == "invalid_grant" || e.Reason == api.ReasonRevoked || e.Reason == api.ReasonExpired)
}

// Agent returns the signed-in agent, or nil if nobody is. It asks no person.
func (k *Keeper) Agent(ctx context.Context) (*sdk.Agent, error) {
	for {
		agent, err := k.current()
		if agent == nil {
			return nil, err
		}
		if _, err = agent.Token(ctx); !IsOver(err) {
			return agent, err
		}
		k.mu.Lock()
		if ended, _ := errors.AsType[*sdk.Error](err); k.agent == agent {
			k.agent, k.stopped = nil, ended.Reason == api.ReasonRevoked
		}
		k.mu.Unlock()
	}
}

// current turns to the file once the agent is at an end.
func (k *Keeper) current() (*sdk.Agent, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.agent != nil {
		return k.agent, nil
	}
	own, ok := k.newer(k.delegation)
	if !ok {
		return nil, nil
	}
	agent, err := k.Load(own)
	if err != nil {
		return nil, err
	}
	if k.attempt != nil {
		k.attempt.cancel()
	}
	k.delegation, k.agent, k.Asked, k.browsed, k.attempt = own.Delegation, agent, *own.SignIn, false, nil
	return agent, nil
}

// newer returns the file's sign-in at this authority, unless that has the given delegation.
func (k *Keeper) newer(than string) (credential.Credential, bool) {
	own, _ := credential.Load(k.Path) // an attempt reports a file that is in the way
	return own, own.SignIn != nil && own.Issuer == k.Authority.Issuer && own.Delegation != than
}

// Await returns true once somebody has signed in, and false if ctx ends first. It asks no person.
func (k *Keeper) Await(ctx context.Context) bool {
	for {
		if agent, _ := k.Agent(ctx); agent != nil { // an outage is for the next call to report
			return true
		}
		if !client.Sleep(ctx, 5*poll) {
			return false
		}
	}
}

// Ask returns nil if somebody is signed in. Otherwise it starts a sign-in, and gives a person who has
// it in a browser until patience after its start. Then it returns an [api.Refusal] that says what to do.
func (k *Keeper) Ask(ctx context.Context, patience time.Duration) error {
	var mine *attempt
	for asked := time.Now(); ; {
		if agent, err := k.Agent(ctx); agent != nil || err != nil {
			return err
		}
		if mine == nil {
			mine = k.start(ctx)
		}
		if !client.Sleep(ctx, poll) {
			return k.Refusal()
		}
		select {
		case <-mine.done:
			if agent, _ := k.Agent(ctx); agent != nil {
				return nil
			} else if mine.err != nil {
				return k.refusal(mine.err.Error(), "")
			}
		default:
		}
		n := k.readNote()
		if n.Link != "" && (!n.Browser || time.Since(n.At) > patience) || time.Since(asked) > patience+time.Second {
			return k.refusal("", n.Link)
		}
	}
}

// Refusal is the answer to a message for which no person is asked.
func (k *Keeper) Refusal() *api.Refusal { return k.refusal("", "") }

func (k *Keeper) refusal(cause, link string) *api.Refusal {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := api.Refuse(api.ReasonSignIn, "nobody has signed in yet", "")
	if k.stopped {
		r.Reason, r.Message = api.ReasonRevoked, "the user's sign-in was stopped"
	} else if k.delegation != "" {
		r.Message = "the user's sign-in has ended"
	}
	if cause != "" {
		r.Message += ", and " + cause
	}
	if link == "" {
		return r.WithHint("to sign in, the user runs `%s` in a terminal", k.Command)
	}
	return r.WithHint("to sign in, the user opens %s in a browser on this machine, or else, as over SSH, runs `%s` in a terminal", link, k.Command)
}

// start returns the attempt that is under way, which may be a new one. It outlasts ctx.
func (k *Keeper) start(ctx context.Context) *attempt {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.attempt != nil {
		select {
		case <-k.attempt.done:
		default:
			return k.attempt
		}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	next := &attempt{cancel: cancel, done: make(chan struct{})}
	ended, asked, browse := k.delegation, k.Asked, !k.browsed && !k.stopped
	k.attempt, k.browsed = next, true
	go func() {
		defer close(next.done)
		defer cancel()
		if next.err = k.signIn(ctx, ended, asked, browse); next.err != nil && ctx.Err() == nil {
			k.Logger.Warn("not signed in", "error", next.err)
		}
	}()
	return next
}

func (k *Keeper) signIn(ctx context.Context, ended string, asked credential.SignIn, browse bool) error {
	queued := time.Now()
	unlock, err := lockedfile.MutexAt(k.Path + ".lock").Lock()
	if err != nil {
		return fmt.Errorf("a sign-in cannot start: %w", err)
	}
	defer unlock()
	if _, done := k.newer(ended); done || ctx.Err() != nil {
		return nil
	}
	browse = browse && k.readNote().At.Before(queued) // else the person has just let another process's go
	_ = os.Remove(k.notePath())                       // its link may be that of a process which has ended
	defer k.writeNote(note{})
	if _, err := Earlier(k.Path, false); err != nil {
		return fmt.Errorf("a sign-in cannot start: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	flow, err := Begin(ctx, k.Authority, asked)
	if err != nil {
		return fmt.Errorf("a sign-in cannot start: %w", err)
	}
	k.writeNote(note{Link: flow.Link, Browser: browse && OpenBrowser(flow.Link)})
	k.Logger.Warn("waiting for a sign-in: open the link in a browser on this machine, or run the command", "link", flow.Link, "command", k.Command)
	return flow.Finish(ctx, func(own credential.Credential) error {
		old, err := Save(k.Path, own)
		if err == nil && old.SignIn != nil && old.Delegation != ended && old.Issuer == own.Issuer { // the person ran the command too
			err := k.Authority.As(old.Key).Revoke(ctx, old.RefreshToken)
			k.Logger.Info("replaced a sign-in", "delegation", old.Delegation, "ended", err == nil)
		}
		return err
	})
}

func (k *Keeper) notePath() string { return k.Path + ".pending" }

// readNote returns the zero note if there is none.
func (k *Keeper) readNote() (n note) {
	data, _ := textfile.ReadRaw(k.notePath(), maxNoteBytes)
	_ = json.Unmarshal(data, &n)
	return n
}

func (k *Keeper) writeNote(n note) {
	n.At = time.Now()
	data, _ := json.Marshal(n) // text and a time
	if err := wholefile.Write(k.notePath(), data); err != nil {
		k.Logger.Warn("refusals will lack the sign-in's link", "error", err)
	}
}
