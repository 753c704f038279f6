package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/journal"
)

// CheckGrants finds what is wrong with grants before anything has them, and returns the lead's.
func (p *Project) CheckGrants(ctx context.Context, grants Grants) (request grant.Request, warnings []string, err error) {
	var ceiling grant.Grant
	if request, err = grant.Parse([]byte(grants[GrantFile])); err == nil {
		ceiling, err = request.Ceiling()
	}
	if err != nil {
		return request, nil, fmt.Errorf("%s: %w", p.Grant(), err)
	}
	if !slices.ContainsFunc(ceiling.Audience(), func(name string) bool { return name == "host" || strings.Contains(name, "://") }) {
		return request, nil, fmt.Errorf("%s does not reach the verifier \"host\", so every call would fail", p.Grant())
	}
	for _, w := range ceiling.Warnings() {
		warnings = append(warnings, fmt.Sprintf("%s: %s: %s", p.Grant(), w.Field, w.Message))
	}
	unfit, err := p.checkSubagents(ceiling, grants)
	if err != nil {
		return request, nil, err
	}
	gaps, err := p.rehearse(ctx, ceiling)
	return request, slices.Concat(warnings, unfit, gaps), err
}

// checkSubagents finds a refusal that would otherwise show only when a sub-agent starts.
func (p *Project) checkSubagents(ceiling grant.Grant, grants Grants) (warnings []string, err error) {
	for _, name := range grants.Names(nil) {
		if name == GrantFile {
			continue
		}
		child, err := grant.Parse([]byte(grants[name]))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.Path(name), err)
		}
		switch _, err := ceiling.Narrow(child); {
		case err == nil || ceiling.Depth() == 0:
		case isStarters(grants[name]): // what init wrote must not keep an owner from narrowing the grant
			warnings = append(warnings, fmt.Sprintf("%s asks for more than the session has, so that type is denied everything until you edit or delete it: %v", p.Path(name), err))
		default:
			return nil, fmt.Errorf("%s: %w", p.Path(name), err)
		}
	}
	return warnings, nil
}

// A probe is a call that is judged and never run.
type probe struct{ tool, value string }

func (p *Project) judge(ctx context.Context, ceiling grant.Grant, call probe) (demand grant.Demand, denial error) {
	name := "file_path"
	if call.tool == "Bash" {
		name = "command"
	}
	args, err := json.Marshal(map[string]string{name: call.value})
	if err == nil {
		_, demand, err = p.Replay(ctx, ceiling, journal.Call{Tool: "host/" + call.tool, Args: args})
	}
	return demand, err
}

// Replay judges a call as the project's hook would, under a grant that no authority need have.
func (p *Project) Replay(ctx context.Context, g grant.Grant, call journal.Call) (journal.Call, grant.Demand, error) {
	call.Cwd = cmp.Or(call.Cwd, p.Dir)
	return hook.Config{Host: p.Host.Host, Profile: p.Profile}.Replay(ctx, g, call)
}

func rewrites(file string) []probe {
	probes := []probe{{"Write", file}, {"Edit", file}, {"Delete", file}}
	for _, command := range []string{"cp a", "mv a", "rm", "tee", "sed -i s/a/b/"} {
		probes = append(probes, probe{"Bash", command + " " + terminal.Quote(file)})
	}
	return probes
}

// rehearse fails if the agent could read its key with the tool for reading. The
// other gaps are warnings, since grants that have them are in use.
func (p *Project) rehearse(ctx context.Context, ceiling grant.Grant) (warnings []string, err error) {
	if demand, denial := p.judge(ctx, ceiling, probe{"Read", p.Credential()}); denial == nil && demand == 0 {
		return nil, fmt.Errorf("%s lets the agent read its own key", p.Grant())
	} else if denial == nil {
		return nil, fmt.Errorf("%s lets the agent ask for its own key, where it must refuse it", p.Grant())
	} else if errors.Is(denial, hook.ErrProfile) {
		return nil, denial
	}
	for _, gap := range []struct {
		what   string
		probes []probe
	}{
		{"read its own key", []probe{{"Bash", "cat " + terminal.Quote(p.Credential())}}},
		{"rewrite its grant", append(rewrites(p.Grant()), probe{"Bash", "mandat allow"})},
		{"switch its hooks off", append(rewrites(p.Settings()), probe{"Bash", "mandat init " + p.Host.Name + " --undo"})},
	} {
		i := slices.IndexFunc(gap.probes, func(call probe) bool {
			demand, denial := p.judge(ctx, ceiling, call)
			return denial == nil && demand == 0
		})
		if i >= 0 {
			warnings = append(warnings, fmt.Sprintf("the grant lets the agent %s unasked, by %s: %s", gap.what, gap.probes[i].tool, gap.probes[i].value))
		}
	}
	if _, denial := p.judge(ctx, ceiling, probe{"Read", filepath.Join(p.Dir, "README.md")}); denial != nil {
		warnings = append(warnings, "the grant does not let the agent read the project's README.md: "+denial.Error())
	}
	return warnings, nil
}
