package doctor

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/text/textfile"
)

func (e *examination) checkHooks(ctx context.Context, p *project.Project) {
	again := e.command("mandat init " + p.Host.Name)
	if !stat.IsSame(".", p.Dir) {
		again = "cd " + terminal.Word(p.Dir) + " && " + again
	}
	hooks, runnable := e.checkSettings(p, again)
	for _, gap := range p.Gaps(ctx, hooks.Program) {
		if gap.IsAdvice {
			e.note(gap.Mend, "%s", gap.Problem)
		} else {
			e.fault(gap.Mend, "%s", gap.Problem)
		}
	}
	if hooks.Profile != "" && hooks.Profile != p.Profile {
		return
	}
	if e.checkGrants(ctx, p, again) && e.checkLead(ctx, p.Credential(), p.Grant(), again) && runnable {
		e.probe(ctx, p, hooks, again)
	}
}

// checkSettings reports whether the hooks run this program for this project. No
// other is ever run, since a cloned project could name any.
func (e *examination) checkSettings(p *project.Project, again string) (hooks project.Hooks, runnable bool) {
	hooks, err := p.Hooks()
	switch {
	case errors.Is(err, project.ErrNoHooks):
		e.fault(again, "%v, so nothing is checked", err)
	case err != nil:
		e.fault("mend the file, then: "+again, "%v", err)
	case hooks.Profile != p.Profile:
		if data := filepath.Dir(filepath.Dir(hooks.Profile)); stat.Exists(hooks.Profile) && !stat.IsSame(data, e.Data) {
			again = "if that is your data folder: mandat doctor --data " + terminal.Word(data) + "; if not: " + again
		}
		e.fault(again, "the hooks use the profile %s, which is that of another project or data folder", hooks.Profile)
	case !stat.Exists(hooks.Program):
		e.fault(again, "the hooks run %s, which is gone, so every call is denied", hooks.Program)
	case !isThisProgram(hooks.Program):
		e.fault(again, "the hooks run %s, which is not this version of Mandat", hooks.Program)
	default:
		runnable = true
	}
	if hooks.Missing != nil {
		e.fault(again, "%s lacks the hook for %s, or runs it only at times", p.Settings(), strings.Join(hooks.Missing, ", "))
	}
	if hooks.Open != nil {
		e.fault(again, "in %s, a call would run if the hook for %s failed", p.Settings(), strings.Join(hooks.Open, ", "))
	}
	if runnable && hooks.Missing == nil && hooks.Open == nil {
		e.well("%s has them all, and they fail closed", p.Settings())
	}
	return hooks, runnable
}

// isThisProgram compares contents, since builds from source share one version.
func isThisProgram(path string) bool {
	self, err := os.Executable()
	if err != nil || stat.IsSame(self, path) {
		return err == nil
	}
	own, err := os.ReadFile(self)
	other, unread := textfile.ReadRaw(path, int64(len(own)))
	return err == nil && unread == nil && bytes.Equal(own, other)
}

// checkGrants reports whether init would accept the profile's files.
func (e *examination) checkGrants(ctx context.Context, p *project.Project, again string) bool {
	if !stat.Exists(p.Grant()) {
		e.fault(again, "the grant, %s, is gone", p.Grant())
		return false
	}
	grants, err := p.Grants()
	var warnings []string
	if err == nil {
		_, warnings, err = p.CheckGrants(ctx, grants)
	}
	if err != nil {
		e.fault("mend it, then: "+again, "%v", err)
		return false
	}
	for _, warning := range warnings {
		e.note("", "%s", warning)
	}
	if starter, err := p.Starter(); err == nil && !p.HasTaken(starter) {
		e.note(again+" --starter", "there is a newer starter for this project than the grant was made from")
	}
	return true
}

func (e *examination) probe(ctx context.Context, p *project.Project, hooks project.Hooks, again string) {
	if _, err := p.Prove(ctx, hooks.Program, hooks.Flags...); err != nil {
		e.fault("mend the cause, which may be a flag that you added to the hook, then: "+again, "%v", err)
		return
	}
	switch code, said, err := p.TryRead(ctx, filepath.Join(p.Dir, "README.md"), hooks.Program, hooks.Flags...); {
	case err != nil:
		e.fault(again, "%v", err)
	case code != 0:
		e.fault("edit "+p.Grant()+", then: "+again, "an ordinary read fails: %s", said)
	default:
		e.well("as %s runs them, a read of README.md passes, and one of the lead's key is denied", p.Host.Name)
	}
}
