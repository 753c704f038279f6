package session

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mandat/mandat/sdk"
)

const (
	// callLife leaves a person time to answer the host's own prompt.
	callLife = 72 * time.Hour
	// maxSigners is far above the sub-agents that a host runs at once.
	maxSigners = 1024
)

// Attribute notes which actor is making an MCP call. The host shares one MCP
// connection among its agents, and tells the proxy only the call's id.
func (s *Store) Attribute(callID string, who Actor) error {
	if err := s.ExpectCalls(); err != nil {
		return err
	}
	return os.WriteFile(s.callPath(callID), []byte(who.slot()), 0o600)
}

// ExpectCalls makes signers refuse any call id that was not attributed.
func (s *Store) ExpectCalls() error { return os.MkdirAll(filepath.Join(s.dir, callsDir), 0o700) }

func (s *Store) callPath(callID string) string { return filepath.Join(s.dir, callsDir, digest(callID)) }

// Signers returns a function that picks the agent to sign a call as. It picks
// none for a call without an id, or if no hook uses the credential.
func (s *Store) Signers() func(ctx context.Context, callID string) (*sdk.Agent, error) {
	agents, _ := lru.New[string, *sdk.Agent](maxSigners) // the size is positive
	return func(_ context.Context, callID string) (*sdk.Agent, error) {
		if _, err := os.Stat(filepath.Join(s.dir, callsDir)); callID == "" || errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		at, err := os.ReadFile(s.callPath(callID))
		if err != nil || len(at) == 0 {
			return nil, fmt.Errorf("no hook admitted this call, so its agent is unknown; if the hooks were removed, delete %s", s.dir)
		}
		r, found, err := s.read(slot(at))
		if err != nil {
			return nil, err
		}
		if !found || r.Finished {
			return nil, errors.New("the agent that made this call has finished")
		}
		agent, known := agents.Get(r.Delegation)
		if !known {
			if agent, err = s.agent(r); err != nil {
				return nil, err
			}
			agents.Add(r.Delegation, agent)
		}
		return agent, nil
	}
}
