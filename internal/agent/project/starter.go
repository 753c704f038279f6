package project

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/agent/manifest"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/text/lazy"
)

//go:embed starter.yaml
var starter string

// secretNames are the usual names of files that hold keys. They spare .env.example, .env.sample, .env.dist and .env.template.
var secretNames = []string{
	"*.env", ".env[!.]*", ".env.[!dest]*", ".env.d[!i]*", ".env.e[!x]*", ".env.s[!a]*", ".env.t[!e]*", ".env.te[!m]*", ".dev.vars",
	"*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "id_rsa*", "id_ecdsa*", "id_ed25*", ".ssh", ".aws", ".gnupg", ".kube",
	".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", "credentials.json", ".credentials.*", ".claude.json",
	"secrets.json", "secrets.y*ml", "*.tfstate*", ".mandat*", "operator.json", hook.CredentialFile,
}

var protected = []string{
	".git", ".git[!i]*", ".husky", ".pre-commit*", "*lefthook*", ".circleci", ".ignore", ".rgignore",
	".codex", ".agents", ".vscode", ".devcontainer", ".mcp.json", "CLAUDE*.md", "AGENTS.md",
}

// A Starter is the grants that init would give a project today.
type Starter struct {
	Grants   Grants
	Found    []manifest.Found
	Warnings []string
}

// Starter reads the project's manifests and its types of sub-agent.
func (p *Project) Starter() (s Starter, err error) {
	var text string
	text, s.Found, s.Warnings, err = p.starterGrant()
	s.Grants = Grants{GrantFile: text}
	if p.Host.Name == ClaudeCode.Name {
		s.Warnings = append(s.Warnings, p.addSubagents(s.Grants)...)
	}
	return s, err
}

//go:embed first-starter.yaml
var firstStarter string

// FirstStarter returns that of the first release, which any authority can read.
func (p *Project) FirstStarter() (Grants, error) {
	text, err := p.fill(firstStarter, map[string]any{})
	grants := Grants{GrantFile: text}
	if p.Host.Name == ClaudeCode.Name {
		grants[DefaultFile] = subagentStarter
	}
	return grants, err
}

// HasTaken reports whether the profile's grants were made from this very starter.
func (p *Project) HasTaken(s Starter) bool {
	last, err := p.LastStarter()
	return err == nil && maps.Equal(last, s.Grants)
}

// LastStarter returns the starter from which the profile's grants were made.
func (p *Project) LastStarter() (Grants, error) {
	last, err := readGrants(p.Path(starterDir))
	if err == nil && last[GrantFile] == "" {
		return p.FirstStarter()
	}
	return last, err
}

// starterGrant returns the grant for a project that has none, and what it learned from the manifests.
func (p *Project) starterGrant() (text string, found []manifest.Found, warnings []string, err error) {
	found, warnings = manifest.Learn(p.Dir)
	var unusual []string
	var learned []map[string]string
	for _, f := range found {
		learned = append(learned, map[string]string{"Manifest": strconv.Quote(f.Manifest), "Commands": flowList(f.Commands, 14)})
		unusual = append(unusual, f.Tasks...)
	}
	reads, writes := p.hostFolders()
	secrets, clashes := p.secrets()
	warnings = append(warnings, clashes...)
	text, err = p.fill(starter, map[string]any{
		"HostReads": quotedFolders(reads), "HostWrites": quotedFolders(writes),
		"Secrets": flowList(secrets, 14), "Protected": flowList(protected, 14),
		"Found": learned, "Unusual": flowList(unusual, 16), "Harmless": hook.Bookkeeping,
	})
	return text, found, warnings, err
}

// fill gives a starter's template these values, and the project's host and folder.
func (p *Project) fill(starter string, values map[string]any) (string, error) {
	values["Host"], values["Dir"] = p.Host.Name, strconv.Quote(p.Dir)
	var text strings.Builder
	err := template.Must(template.New(GrantFile).Parse(starter)).Execute(&text, values)
	return text.String(), err
}

// secrets leaves out the names that the project's own path has, under which all of it would be refused.
func (p *Project) secrets() (globs, warnings []string) {
	for _, glob := range secretNames {
		if !p.hasInPath(glob) {
			globs = append(globs, glob)
			continue
		}
		warnings = append(warnings, fmt.Sprintf("the project's own path has a name that matches %q, so the starter cannot keep other such files secret", glob))
		if glob == "*.env" {
			globs = append(globs, ".env")
		}
	}
	if slices.ContainsFunc(append([]string{".claude", ".cursor*"}, protected...), p.hasInPath) {
		warnings = append(warnings, "the project lies in a folder that the starter protects, such as .claude, so you will be asked about every edit; run init in the main checkout")
	}
	return globs, warnings
}

func (p *Project) hasInPath(glob string) bool {
	glob = strings.ToLower(strings.ReplaceAll(glob, "[!", "[^"))
	return slices.ContainsFunc(strings.Split(strings.ToLower(p.Dir), string(filepath.Separator)), func(name string) bool {
		matched, _ := filepath.Match(glob, name)
		return matched
	})
}

var notAlphanumeric = lazy.Regexp(`[^A-Za-z0-9]`)

// hostFolders returns where the host keeps what it has the agent read and write for this project.
func (p *Project) hostFolders() (reads, writes []string) {
	home, _ := os.UserHomeDir() // without one, the agent is asked
	name := notAlphanumeric().ReplaceAllString(p.Dir, "-")
	if p.Host.Name == Cursor.Name {
		plans := filepath.Join(home, ".cursor", "plans")
		name = strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r == '-' }), "-")
		return []string{plans, filepath.Join(home, ".cursor", "projects", name)}, []string{plans}
	}
	config, temporary := hook.ClaudeDir(), os.TempDir()
	if runtime.GOOS == "darwin" {
		temporary = "/tmp"
	}
	temporary = cmp.Or(os.Getenv("CLAUDE_CODE_TMPDIR"), temporary)
	plans, kept := filepath.Join(config, "plans"), filepath.Join(config, "projects", name)
	scratch := []string{filepath.Join(temporary, fmt.Sprintf("claude-%d", os.Getuid()), name), filepath.Join(temporary, "claude", name)}
	return append([]string{plans, kept, filepath.Join(config, "skills"), filepath.Join(config, "plugins", "cache")}, scratch...),
		append([]string{filepath.Join(p.Dir, ".claude", "worktrees"), filepath.Join(p.Dir, ".claude", "agent-memory"), plans, filepath.Join(kept, "memory")}, scratch...)
}

// quotedFolders resolves links, since a grant's folders are compared with where paths lead.
func quotedFolders(folders []string) (quoted []string) {
	for _, folder := range slices.DeleteFunc(folders, func(folder string) bool { return !filepath.IsAbs(folder) }) {
		if place, err := realpath.Of(folder); err == nil {
			quoted = append(quoted, strconv.Quote(place))
		}
	}
	return quoted
}

// plainItem needs no quotes in a YAML list. A number or a word such as "true" would.
var plainItem = lazy.Regexp(`^(\.[a-z][\w.*-]*|[a-z][\w./-]*( [\w./-]+)+)$`)

// flowList writes the items of a YAML list in brackets, on lines with this indent.
func flowList(items []string, indent int) string {
	const width = 90
	var text strings.Builder
	start := 0
	for i, item := range items {
		if !plainItem().MatchString(item) {
			item = strconv.Quote(item)
		}
		if i > 0 && text.Len()-start+len(item) > width {
			text.WriteString(",\n" + strings.Repeat(" ", indent))
			start = text.Len()
		} else if i > 0 {
			text.WriteString(", ")
		}
		text.WriteString(item)
	}
	return text.String()
}
