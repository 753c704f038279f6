package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

const reasonArgument = "argument"

// pathArgs are the arguments in which the hosts' own tools take a path.
var pathArgs = []string{"file_path", "notebook_path", "path", "working_directory", "cwd"}

// A call is a tool call beside its agent's grant. The authority does not share
// the file system, so what depends on that is worked out here. This can only
// add denials: a token changed on disk is refused by the authority.
type call struct {
	event
	nature
	id    string
	grant grant.Grant
	// rules are the keywords that the grant has for each argument of the tool.
	rules map[string]map[string]jsontext.Value
}

func newCall(e event, accessToken, profile string) (*call, error) {
	claims, err := token.PeekInsecure(accessToken)
	if err != nil {
		return nil, err
	}
	name := e.tool
	if name == "Shell" { // Cursor's, so that one grant serves both hosts
		name = "Bash"
	}
	c := &call{event: e, id: "host/" + name}
	var outline struct {
		Tools map[string]struct {
			Args map[string]map[string]jsontext.Value `json:"args"`
		} `json:"tools"`
	}
	text := claims.Details[0].Grant
	if err := errors.Join(c.grant.UnmarshalJSON(text), json.Unmarshal(text, &outline)); err != nil {
		return nil, err
	}
	entry, _ := bestMatch(outline.Tools, c.id)
	c.rules = entry.Args
	c.nature, err = natureOf(profile, name)
	return c, err
}

func (c *call) isShell() bool { return c.id == "host/Bash" }

func (c *call) names(arg string) bool { return c.rules[arg] != nil }

func (c *call) limits(arg, keyword string) bool { return c.rules[arg][keyword] != nil }

// inspect returns the arguments with their paths resolved. With an error, it
// returns the reading of them that the grant denies, if there is one.
func (c *call) inspect(ctx context.Context, text jsontext.Value) (arguments, error) {
	var args arguments
	if err := decode(text, &args); err != nil {
		return nil, err
	}
	// The paths of other tools, such as an MCP server's, may be on another machine.
	if _, own := builtIn[c.tool]; !own {
		return args, nil
	}
	// Cursor's searches may name their place file_path. The default is cwd.
	if searches := c.tool == "Grep" || c.tool == "Glob"; searches && c.names("path") {
		path, other := args.text("path"), args.text("file_path")
		if path != "" && other != "" && c.absolute(path) != c.absolute(other) {
			return args, refuse("the search names two places")
		}
		args = args.with("path", c.absolute(cmp.Or(path, other)))
	}
	resolved := maps.Clone(args)
	for _, name := range pathArgs {
		if path := args.text(name); path != "" {
			args = args.with(name, c.absolute(path))
			place, err := c.resolve(path)
			if err != nil && c.names(name) {
				return args, refuse("argument %q cannot be resolved: %v", name, err).WithHint("send a plain absolute path")
			}
			if err == nil {
				resolved = resolved.with(name, place)
			}
		}
	}
	if c.isShell() {
		return c.inspectShell(ctx, resolved)
	}
	if err := c.check(args); err != nil {
		return c.blame(args, resolved), err
	}
	if denied, err := c.inspectSearch(ctx, resolved, args.text("path")); err != nil {
		return denied, err
	}
	return resolved, nil
}

// blame picks the reading that the authority will deny as well.
func (c *call) blame(spelled, resolved arguments) arguments {
	if c.check(resolved) != nil {
		return resolved
	}
	return spelled
}

func (c *call) check(args arguments) error {
	err := c.grant.Allows(grant.Call{Tool: c.id, Tier: c.Tier, Args: args.encode(), Resolve: c.resolve})
	if denial, ok := errors.AsType[*grant.Error](err); ok {
		return &api.Error{Reason: denial.Field, Message: denial.Message, Hint: denial.Hint}
	}
	return err
}

func refuse(format string, args ...any) *api.Error {
	return &api.Error{Reason: reasonArgument, Message: fmt.Sprintf(format, args...)}
}

// absolute spells a path as the host's tools take it. It keeps each "..", which
// means something else after a link.
func (c *call) absolute(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return below(c.cwd, path)
}

func below(dir, path string) string {
	switch {
	case path == "":
		return dir
	case !filepath.IsAbs(dir) || filepath.IsAbs(path) || os.IsPathSeparator(path[0]) || filepath.VolumeName(path) != "":
		return path
	}
	return strings.TrimSuffix(dir, string(filepath.Separator)) + string(filepath.Separator) + path
}

func (c *call) resolve(path string) (string, error) {
	if path != strings.TrimSpace(path) || (strings.IndexAny(path, "~$%") == 0 && c.absolute(path) == below(c.cwd, path)) {
		return "", errors.New("the host may trim or expand it")
	}
	return realpath.Resolve(c.absolute(path))
}

// arguments are a tool's, each as the host sent it.
type arguments map[string]jsontext.Value

// text returns an argument if it is a string.
func (a arguments) text(name string) (text string) {
	_ = json.Unmarshal(a[name], &text)
	return text
}

// with returns a copy that has a string or a list of strings set.
func (a arguments) with(name string, value any) arguments {
	a = maps.Clone(a)
	a[name], _ = json.Marshal(value, jsontext.AllowInvalidUTF8(true)) // strings always encode
	return a
}

func (a arguments) encode() jsontext.Value {
	text, err := json.Marshal(a, json.Deterministic(true))
	if err != nil {
		panic("hook: decoded JSON did not encode")
	}
	return text
}
