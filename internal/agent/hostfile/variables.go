package hostfile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/textfile"
)

var (
	reference    = lazy.Regexp(`\$\{[^}]*\}|\$[A-Za-z_]\w*`)
	variableName = lazy.Regexp(`^[A-Za-z_]\w*$`)
	// editorsOwn finds what only a running editor knows. Its variables, unlike a shell's, are not in capitals.
	editorsOwn = lazy.Regexp(`^(input|command|config|file|workspaceFolder):|^(cwd|file|relativeFile|execPath|[a-z]+([A-Z][a-z]+)+)$`)
)

// An expander fills in variables as the entry's host would if it were started
// from here. It keeps the first that it cannot.
type expander struct {
	Entry
	own map[string]string // the entry's "env"
	err error
}

func (x *expander) expandAll(values map[string]string) map[string]string {
	expanded := map[string]string{}
	for name, value := range values {
		expanded[name] = x.expand(value)
	}
	return expanded
}

func (x *expander) expand(text string) string {
	return reference().ReplaceAllStringFunc(text, func(written string) string {
		value, err := x.valueOf(written)
		x.err = cmp.Or(x.err, err)
		return value
	})
}

// valueOf returns what the host does not fill in as it is written.
func (x *expander) valueOf(written string) (string, error) {
	inner, isBraced := strings.CutPrefix(strings.TrimSuffix(written, "}"), "${")
	if !isBraced {
		if value, set := os.LookupEnv(written[1:]); set && x.syntax.bare {
			return value, nil
		}
		return written, nil
	}
	if x.syntax.editor || strings.HasPrefix(inner, "input:") {
		name, isEnv := strings.CutPrefix(inner, "env:")
		switch {
		case isEnv:
			return lookUp(name)
		case inner == "userHome":
			return os.UserHomeDir()
		case inner == "pathSeparator", inner == "/":
			return string(filepath.Separator), nil
		case inner == "workspaceFolder" && x.project != "":
			return x.project, nil
		case inner == "workspaceFolderBasename" && x.project != "":
			return filepath.Base(x.project), nil
		case editorsOwn().MatchString(inner):
			return "", fmt.Errorf("only the host knows the value of %.60s", written)
		}
	}
	name, fallback, hasFallback := strings.Cut(inner, ":-")
	if !x.syntax.braced || !variableName().MatchString(name) {
		return written, nil
	}
	value, set := os.LookupEnv(name)
	// Some servers, such as mcp-remote, fill in the variables of their own entry.
	own, isOwn := x.own[name]
	isOwn = isOwn && !hasFallback && own != written
	switch {
	case isOwn && (x.syntax.editor || !set):
		return written, nil
	case set:
		return value, nil
	case hasFallback:
		return fallback, nil
	case name == "CLAUDE_PROJECT_DIR" && x.project != "":
		return x.project, nil
	}
	return lookUp(name)
}

func lookUp(name string) (string, error) {
	if value, set := os.LookupEnv(name); set {
		return value, nil
	}
	return "", fmt.Errorf("it needs the variable %.60s, which is not set here", name)
}

// envLine is a line of a .env file that every host reads alike.
var envLine = lazy.Regexp(`^(?:export\s+)?([\w.-]+)\s*=\s*(?:"([^"\\]*)"|'([^']*)'|([^"'#` + "`" + `][^#]*?)?)(?:\s+#.*)?$`)

func readEnvFile(path string) (map[string]string, error) {
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, fmt.Errorf("its envFile cannot be read: %w", err)
	}
	env := map[string]string{}
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		parts := envLine().FindStringSubmatch(line)
		if parts == nil {
			return nil, fmt.Errorf("line %d of %s is not a plain NAME=VALUE", i+1, path)
		}
		env[parts[1]] = cmp.Or(parts[2:]...)
	}
	return env, nil
}
