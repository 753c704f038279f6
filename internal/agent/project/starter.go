package project

import (
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/sys/wholefile"
)

const grantFile = "grant.yaml"

//go:embed starter.yaml
var starter string

const subagentStarter = `# What a sub-agent may do, within its session's grant. A type of sub-agent can
# have a file of its own here, such as general-purpose.yaml.
tier: read
`

// secrets are the usual names of files that hold keys. They spare .env.example.
// The list is short because a token holds it six times.
var secrets = []string{
	"*.env", ".env[!.]*", ".env.[!e]*", ".env.e[!x]*", "*.pem", "*.key", "*.p12", "id_rsa*", "id_ecdsa*", "id_ed25*",
	".ssh", ".aws", ".netrc", ".npmrc", ".git", "credentials.json", "secrets.json", "secrets.y*ml",
	"*.tfstate*", ".mandat*", "operator.json", hook.CredentialFile,
}

const protected = ".git*, .husky, .ignore, .rgignore, .claude*, .cursor*, .agents, .vscode, .mcp.json, CLAUDE*.md, AGENTS.md"

func (p *Project) starterGrant() (string, error) {
	var list strings.Builder
	for i, name := range secrets {
		if i > 0 && i%9 == 0 {
			list.WriteString(",\n          ")
		} else if i > 0 {
			list.WriteString(", ")
		}
		list.WriteString(strconv.Quote(name))
	}
	page, err := template.New(grantFile).Parse(starter)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = page.Execute(&text, map[string]string{"Host": p.Host.Name, "Dir": strconv.Quote(p.Dir), "Secret": list.String(), "Protected": protected})
	return text.String(), err
}

// writeStarters writes the grants that do not exist yet.
func (p *Project) writeStarters() error {
	grant, err := p.starterGrant()
	if err != nil {
		return err
	}
	files := map[string]string{p.Grant(): grant}
	if p.Host.Name == ClaudeCode.Name {
		files[filepath.Join(p.Profile, hook.SubagentsDir, hook.DefaultType+".yaml")] = subagentStarter
	}
	for path, text := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			if err := wholefile.Rewrite(path, text); err != nil {
				return err
			}
		}
	}
	return nil
}
