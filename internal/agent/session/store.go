// Package session keeps the delegations of a coding agent between its hook
// calls, each of which is a process of its own.
//
// A session of a lead is one root, and each sub-agent a child of it with its own
// key. Whatever is missing, damaged or revoked denies.
package session

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/lockedfile"
	"github.com/rogpeppe/go-internal/robustio"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	version = 1
	// recordLife outlasts the longest delegation.
	recordLife = 100 * 24 * time.Hour
)

// The folders of a store.
const (
	agentsDir = "agents"
	callsDir  = "calls"
	grantsDir = "grants"
	locksDir  = "locks"
)

// Store is the state of all sessions that use one credential.
type Store struct {
	own       credential.Credential
	authority *client.Client
	dir       string
}

// Open writes nothing and makes no request. The client may have any key.
func Open(own credential.Credential, authority *client.Client) (*Store, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	name := digest(own.Issuer + " " + own.Key.DID().String() + " " + own.Delegation)
	return &Store{own, authority, filepath.Join(root, name)}, nil
}

// Root returns the folder that holds every store.
func Root() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := homeDir()
		if err != nil {
			return "", fmt.Errorf("there is no folder for the session's state: %w", err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "mandat", "sessions"), nil
}

// homeDir also works under a host that clears the environment.
func homeDir() (string, error) {
	if home, err := os.UserHomeDir(); err == nil {
		return home, nil
	}
	account, err := user.Current()
	if err != nil {
		return "", err
	}
	return account.HomeDir, nil
}

// Forget deletes what hooks have stored for the credential in a file, once that is over.
func Forget(path string) {
	if own, err := credential.Load(path); err == nil {
		if s, err := Open(own, nil); err == nil {
			_ = os.RemoveAll(s.dir) // it holds nothing by now
		}
	}
}

// Actor is a session's main agent, or with an Agent id one of its sub-agents.
type Actor struct{ Session, Agent string }

// A slot is the name of an actor's file: the session's digest, and for a
// sub-agent a dash and its own.
type slot string

func (a Actor) slot() slot {
	if a.Agent == "" {
		return slot(digest(a.Session))
	}
	return slot(digest(a.Session) + "-" + digest(a.Agent))
}

func (s slot) isSubagent() bool { return strings.Contains(string(s), "-") }

func (s slot) session() slot {
	session, _, _ := strings.Cut(string(s), "-")
	return slot(session)
}

// digest makes a file name of text that a host chose.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// record is one actor's delegation with its latest token.
type record struct {
	Version      int            `json:"version"`
	Key          jsontext.Value `json:"key,omitzero"` // a sub-agent's
	Delegation   string         `json:"delegation"`
	RefreshToken string         `json:"refresh_token"`
	Token        string         `json:"token,omitzero"`
	RenewAt      time.Time      `json:"renew_at,omitzero"`
	// Finished is set once the host has said that the sub-agent stopped.
	Finished bool `json:"finished,omitzero"`
	// Ended says that the sub-agent's own stop ended the delegation, so that it
	// may have another if it goes on.
	Ended bool `json:"ended,omitzero"`
	// Lost has the last tokens of the session's earlier roots that the authority
	// lost. They are ended with the session.
	Lost []string `json:"lost,omitzero"`
}

// chain is empty until the record has a token.
func (r record) chain() token.Chain {
	claims, _ := token.PeekInsecure(r.Token)
	return claims.Chain
}

// isLost reports whether a renewal's error means that a failover lost the
// delegation. After its end retention may have removed it, revoked or not.
func (r record) isLost(err error) bool {
	if !api.InvalidGrant.Is(err) || reason(err) != "" {
		return false
	}
	chain := r.chain()
	return len(chain) > 0 && time.Now().Before(chain.Last().Ends.Time())
}

func (s *Store) credential(r record) (c credential.Credential, err error) {
	c = s.own
	c.Delegation, c.RefreshToken = r.Delegation, r.RefreshToken
	if r.Key != nil {
		c.Key, err = did.ParseKey(r.Key)
	}
	return c, err
}

func (s *Store) path(at slot) string { return filepath.Join(s.dir, agentsDir, string(at)) }

// read needs no lock, since files are replaced whole.
func (s *Store) read(at slot) (r record, found bool, err error) {
	data, err := robustio.ReadFile(s.path(at))
	if errors.Is(err, fs.ErrNotExist) {
		return r, false, nil
	}
	if err != nil {
		return r, false, err
	}
	// The decoder's error could quote a secret, so it is left out.
	if json.Unmarshal(data, &r) != nil || r.Version != version || r.RefreshToken == "" || at.isSubagent() != (r.Key != nil) {
		return record{}, false, fmt.Errorf("%s is damaged, or from another version of Mandat; start a new session", s.path(at))
	}
	return r, true, nil
}

func (s *Store) write(at slot, r record) error {
	r.Version = version
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return wholefile.Write(s.path(at), data)
}

// lock keeps parallel hooks from each taking a delegation. Sessions share a
// few lock files, since one that is deleted locks nothing.
func (s *Store) lock(at slot) (unlock func(), err error) {
	for _, name := range []string{agentsDir, locksDir} {
		if err := os.MkdirAll(filepath.Join(s.dir, name), 0o700); err != nil {
			return nil, err
		}
	}
	return lockedfile.MutexAt(filepath.Join(s.dir, locksDir, string(at[:2]))).Lock()
}

// sweep removes old files. What it misses, the next sweep takes.
func sweep(dir string, life time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > life {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
