package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/sdk"
)

const workloadHint = `wait in the same command with --wait, or act as a sub-agent from "mandat delegate" or "mandat run"`

// holder is the agent of --as, holding one delegation.
//
// A lead takes a root for one command. But an approval or an MCP session belongs
// to a delegation, so a root that has one is kept, in a file beside the credential
// that is useless without the key, and later commands use it while it lives.
// A workload's root is never kept, since its key ends with the command.
type holder struct {
	*sdk.Agent
	ownRoot  bool   // the root is this command's to end
	rootFile string // where to keep it
}

func (a *app) holder(ctx context.Context) (*holder, error) {
	agent, lead, err := a.agent()
	if err != nil || !lead {
		return &holder{Agent: agent}, err
	}
	if a.asWorkload() {
		root, err := agent.Root(ctx, sdk.Request{})
		return &holder{Agent: root, ownRoot: true}, err
	}
	path, err := a.credentialPath()
	if err != nil {
		return nil, err
	}
	path += ".root"
	if kept := a.keptRoot(ctx, path); kept != nil {
		return &holder{Agent: kept}, nil
	}
	root, err := agent.Root(ctx, sdk.Request{})
	return &holder{root, true, path}, err
}

func (a *app) keptRoot(ctx context.Context, path string) *sdk.Agent {
	var kept sdk.Handover
	data, err := textfile.ReadRaw(path, maxTextFile)
	if err != nil || json.Unmarshal(data, &kept) != nil {
		return nil
	}
	own, err := a.credential()
	if err != nil || kept.Agent != own.Key.DID() {
		return nil
	}
	own.Delegation, own.RefreshToken = kept.Delegation, kept.RefreshToken
	root, err := a.agentOf(own)
	if err == nil {
		_, err = root.Token(ctx)
	}
	if _, over := errors.AsType[*sdk.Error](err); over {
		_ = os.Remove(path) // else keep replaces it
		return nil
	}
	return root
}

func (h *holder) keep() error {
	if h.rootFile == "" {
		return nil
	}
	var kept sdk.Handover // a credential without its key
	err := json.Unmarshal(h.Credential(), &kept)
	data, _ := json.Marshal(kept) // it was just decoded
	if err = errors.Join(err, os.WriteFile(h.rootFile, data, 0o600)); err != nil {
		return failf("cannot keep the lead's root for the next command: %v", err).withHint("make the call as a sub-agent, from \"mandat delegate\"")
	}
	h.ownRoot, h.rootFile = false, ""
	return nil
}

func (h *holder) release(ctx context.Context) {
	if h.ownRoot {
		endBriefly(ctx, h.Agent)
	}
}

// endBriefly ends a delegation whose token never left this process. The stop is
// recorded at once, so there is no need to wait out a dead verifier's lease.
func endBriefly(ctx context.Context, agent *sdk.Agent) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = agent.End(ctx) // at worst it ends with its ttl
}
