package why

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mandat/mandat/internal/setup/hookinit"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/setup/mcpinit"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/hint"
)

// Regrants reports whether the edits change the lead's grant, and not only a sub-agent's.
func (e *Explanation) Regrants() bool { return e.Edits[0].File == e.Source.Grant }

// EndsSubagents reports whether [Explanation.Apply] ends a coding agent's running sub-agents.
func (e *Explanation) EndsSubagents() bool { return e.Regrants() && e.Source.project != nil }

// Apply makes the edits to a source that is set up, as init would. It leaves a file that
// has changed since its difference was shown, and after a failure each has its old text.
func (e *Explanation) Apply(ctx context.Context, access local.Access) (r hookinit.Report, err error) {
	if !stat.Exists(e.Source.credential()) {
		return r, hint.With(errors.New("the grant has no lead now"), "run %q first", e.Source.apply)
	}
	for _, change := range e.Edits {
		now, err := os.ReadFile(change.File)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return r, err
		}
		if !bytes.Equal(now, change.before) {
			return r, hint.With(fmt.Errorf("%s has changed meanwhile, and was left as it is", change.File), "run this again")
		}
	}
	p := e.Source.project
	if p == nil {
		return r, applyToServers(ctx, e.Source.servers, access, e.Edits[0])
	}
	grants, err := p.Grants()
	if err != nil {
		return r, err
	}
	for _, change := range e.Edits {
		name, _ := filepath.Rel(p.Profile, change.File) // it is one of the profile's
		grants[filepath.ToSlash(name)] = string(change.after)
	}
	return hookinit.Regrant(ctx, p, access, grants)
}

func (s Source) credential() string {
	if s.project != nil {
		return s.project.Credential()
	}
	return s.servers.Credential()
}

func applyToServers(ctx context.Context, servers *mcpinit.Profile, access local.Access, change Edit) error {
	operator, err := access.Reach(ctx)
	if err != nil {
		return err
	}
	if err = wholefile.Rewrite(change.File, string(change.after)); err != nil {
		return err
	}
	if _, _, err = servers.ApplyGrant(ctx, operator); err != nil {
		return errors.Join(err, wholefile.Rewrite(change.File, string(change.before)))
	}
	return nil
}
