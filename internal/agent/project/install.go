package project

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/jsondoc"
	"github.com/mandat/mandat/internal/text/terminal"
)

func (p *Project) withHooks(command string) (*jsondoc.Document, error) {
	d, err := readSettings(p.Settings())
	if err != nil {
		return nil, err
	}
	if err := p.Host.install(d, command); err != nil {
		return nil, fmt.Errorf("%s was left as it is: %w", p.Settings(), err)
	}
	return d, nil
}

// Command returns the shell line that runs the hook.
func (p *Project) Command(program string, flags ...string) string {
	call, quote := "", terminal.Quote
	if runtime.GOOS == "windows" && p.Host.Name == Cursor.Name { // PowerShell
		call, quote = "& ", func(word string) string { return "'" + strings.ReplaceAll(word, "'", "''") + "'" }
	}
	line := call + quote(program) + p.Host.mark() + quote(p.Profile)
	for _, flag := range flags {
		line += " " + quote(flag)
	}
	return line
}

// HookFiles returns the paths that Install may change.
func (p *Project) HookFiles(ctx context.Context) []string {
	if exclusions, inRepository := p.exclusions(ctx); inRepository {
		return []string{p.Settings(), exclusions}
	}
	return []string{p.Settings()}
}

// Install merges the hooks into the host's settings, and keeps those out of git.
func (p *Project) Install(ctx context.Context, command string) error {
	d, err := p.withHooks(command)
	if err != nil {
		return err
	}
	if err := wholefile.Rewrite(p.Settings(), d.String()); err != nil {
		return err
	}
	return p.exclude(ctx, true)
}

// Uninstall takes the hooks out again.
func (p *Project) Uninstall(ctx context.Context) error {
	d, err := readSettings(p.Settings())
	if err != nil {
		return err
	}
	before := d.String()
	p.Host.uninstall(d)
	info, _ := os.Lstat(p.Settings()) // it was just read
	switch {
	case d.String() == before:
	case isBare(d) && info != nil && info.Mode().IsRegular():
		err = os.Remove(p.Settings())
		_ = os.Remove(filepath.Dir(p.Settings())) // if it is empty
	default:
		err = wholefile.Rewrite(p.Settings(), d.String())
	}
	return errors.Join(err, p.exclude(ctx, false))
}

// TryRead runs the hook as the host would for a read of a file, and returns its exit code and first line.
func (p *Project) TryRead(ctx context.Context, file, program string, flags ...string) (code int, said string, err error) {
	flags = append(slices.Clone(flags), "--no-journal") // the probe is none of the agent's calls
	id := "init-" + strings.ToLower(rand.Text())
	run := func(event map[string]any) (int, string, error) {
		input, err := json.Marshal(event)
		if err != nil {
			return 0, "", err
		}
		cmd := exec.CommandContext(ctx, "sh", "-c", p.Command(program, flags...)) //nolint:gosec // it is what the host will run
		if runtime.GOOS == "windows" {
			cmd = exec.CommandContext(ctx, program, append([]string{"hook", p.Host.Name, "--profile", p.Profile}, flags...)...) //nolint:gosec // this program
		}
		var said bytes.Buffer
		cmd.Stdin, cmd.Stderr, cmd.Env = bytes.NewReader(input), &said, append(os.Environ(), "MANDAT_CREDENTIAL=")
		if err := cmd.Run(); cmd.ProcessState == nil {
			return 0, "", err
		}
		line, _, _ := strings.Cut(said.String(), "\n")
		return cmd.ProcessState.ExitCode(), line, nil
	}
	read, end := p.Host.probe(id, file)
	code, said, err = run(read)
	_, _, _ = run(end) // at worst the session lasts its ttl
	return code, said, err
}

// Prove returns the denial of a read of the lead's own key. Only a denial by the grant counts.
func (p *Project) Prove(ctx context.Context, program string, flags ...string) (string, error) {
	switch code, said, err := p.TryRead(ctx, p.Credential(), program, flags...); {
	case err != nil:
		return "", err
	case code == 0:
		return "", fmt.Errorf("%s lets the agent read its own key", p.Grant())
	case code != 2 || (!strings.HasSuffix(said, "(argument)") && !strings.HasSuffix(said, "(tool)")):
		return "", fmt.Errorf("every call will fail: %s", said)
	default:
		return said, nil
	}
}

// A Gap is something that could defeat the hooks.
type Gap struct {
	Problem, Mend string
	// IsAdvice says that the hooks hold for now.
	IsAdvice bool
}

// Gaps lists those outside the hooks' own entries.
func (p *Project) Gaps(ctx context.Context, program string) (gaps []Gap) {
	if _, inside := p.within(program); inside && program != "" {
		gaps = append(gaps, Gap{Problem: program + " is in the project, where the agent could replace it", Mend: "install it elsewhere and run init again"})
	}
	if os.Getenv("MANDAT_CREDENTIAL") != "" {
		gaps = append(gaps, Gap{Problem: "MANDAT_CREDENTIAL is set, and the hooks would act as that in place of the project's lead", Mend: "start the host without it"})
	}
	if _, tracked := p.git(ctx, "ls-files", "--error-unmatch", p.Host.file); tracked {
		gaps = append(gaps, Gap{Problem: "git tracks " + p.Host.file, Mend: "do not commit the hooks, which would deny every call on another machine", IsAdvice: true})
	}
	return append(gaps, p.overrides()...)
}

// Warnings words the gaps.
func (p *Project) Warnings(ctx context.Context, program string) (warnings []string) {
	for _, gap := range p.Gaps(ctx, program) {
		warnings = append(warnings, gap.Problem+"; "+gap.Mend)
	}
	return warnings
}
