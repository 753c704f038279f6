package manifest

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/jsondoc"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/textfile"
)

// contents is what a manifest says.
type contents struct {
	// tasks are bodies by name, in pieces: tasks may share one, and read bounds the sum.
	tasks map[string][]string
	needs func(dependency string) bool
}

// decoders read the formats that are trees.
var decoders = map[string]func(data []byte, into any) error{
	"toml": toml.Unmarshal,
	"yaml": yaml.Unmarshal,
	"json": func(data []byte, into any) error {
		// Deno allows comments and trailing commas.
		return json.Unmarshal([]byte(jsondoc.Plain(string(data))), into, jsontext.AllowDuplicateNames(true))
	},
}

// outlines match a task in the formats that are programs: its names, the tasks
// that it runs first, and its body.
var outlines = map[string]func() *regexp.Regexp{
	"make": lazy.Regexp(`(?m)^([^\s:=#][^:=#\n]*)::?((?:[^:=\n;][^=\n;]*)?)((?:;.*)?$(?:\n(?:[\t #].*|(?:ifn?eq|ifn?def|else|endif)\b.*|$))*)`),
	"just": lazy.Regexp(`(?m)^@?([\w-]+)(?: (?:"[^"\n]*"|'[^'\n]*'|[^:\n])*)?:((?:[^=\n].*)?)$((?:\n(?:[\t ].*|$))*)`),
	"tox":  lazy.Regexp(`(?m)^\[testenv:([\w.-]+)\]()(.*(?:\n(?:[^\[\n].*|$))*)`),
	"mix":  lazy.Regexp(`(?m)^\s*"?([\w.]+)"?: (?:\[((?:\s*(?:"[^"\n]*"|&[\w./]+|#.*),?)+)\s*\]|("[^"\n]*"))`),
}

var mixAliases = lazy.Regexp(`(?s)defp? aliases\b.*?\n\s*end\b|aliases: \[.*?\n\s*\]`)

// mention is what stands before a dependency: a line's start, a quote, a colon, "[tool." or a plugin's group.
const mention = `(?im)^(\s*|[^#\n]*(["':[]|= ?|(\[tool|plugins|\b(com|org|io)(\.\w+)*)\.))`

func read(k kind, file string) (m contents, err error) {
	if k.Format == "folder" {
		m.tasks, err = taskFiles(file)
		return m, err
	}
	if k.Format == "" && !slices.ContainsFunc(slices.Collect(maps.Keys(k.Tools)), func(need string) bool { return need != "" }) {
		return m, nil // its being there is all that it says
	}
	data, err := textfile.Read(file, maxBytes)
	if err != nil {
		return m, err
	}
	text := string(data)
	m.needs = func(dependency string) bool {
		return regexp.MustCompile(mention + regexp.QuoteMeta(dependency) + `\b`).MatchString(text)
	}
	if decode, ok := decoders[k.Format]; ok {
		var tree map[string]any
		if err := decode(data, &tree); err != nil {
			return m, err
		}
		m.tasks = tables(tree, k.TasksAt)
		if needs := tables(tree, k.NeedsAt); k.NeedsAt != nil {
			m.needs = func(dependency string) bool { _, ok := needs[dependency]; return ok }
		}
	} else if k.Format != "" {
		m.tasks, err = outline(k.Format, text, filepath.Dir(file))
	}
	return m, cmp.Or(err, checkSize(m.tasks))
}

func checkSize(tasks map[string][]string) error {
	size := 0
	for _, pieces := range tasks {
		for _, piece := range pieces {
			size += len(piece)
		}
	}
	if len(tasks) > maxTasks || size > 2*maxBytes {
		return fmt.Errorf("it has more than %d tasks, or more than %d MB of them", maxTasks, 2*maxBytes>>20)
	}
	return nil
}

// tables returns the entries of a tree's tables as text.
func tables(tree map[string]any, keys []string) map[string][]string {
	entries := map[string][]string{}
	for _, key := range keys {
		table, _ := tree[key].(map[string]any)
		for name, value := range table {
			entries[name] = flatten(nil, "", value)
		}
	}
	return entries
}

// flatten appends what a task runs, a line for each string.
func flatten(body []string, prefix string, value any) []string {
	switch value := value.(type) {
	case string:
		body = append(body, prefix, value, "\n")
	case []any:
		for _, item := range value {
			body = flatten(body, prefix, item)
		}
	case map[string]any:
		for _, key := range []string{"run", "file", "command", "cmd", "cmds", "defer"} {
			body = flatten(body, "", value[key])
		}
		for _, key := range []string{"task", "tasks", "deps", "depends", "depends_post", "dependencies"} {
			body = flatten(body, "task ", value[key])
		}
	}
	return body
}

func outline(format, text, dir string) (tasks map[string][]string, err error) {
	switch format {
	case "mix":
		text = strings.Join(mixAliases().FindAllString(text, -1), "\n")
	case "make":
		text, err = withIncludes(text, dir)
	}
	tasks = map[string][]string{}
	separators := strings.NewReplacer("\n", "\ntask ", "&", " ", "|", " ")
	for _, match := range outlines[format]().FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
		first := "task " + separators.Replace(match[2]) + "\n"
		for _, name := range strings.Fields(match[1]) {
			tasks[name] = append(tasks[name], first, match[3], "\n")
		}
	}
	return tasks, err
}

var makeInclude = lazy.Regexp(`(?m)^[-s]?include +([^#\n]+)`)

// withIncludes adds to a Makefile the makefiles below dir that it names outright.
func withIncludes(text, dir string) (string, error) {
	var files []string
	for _, match := range makeInclude().FindAllStringSubmatch(text, maxIncludes) {
		for _, word := range strings.Fields(match[1]) {
			if len(files) < maxIncludes && (path.Ext(word) == ".mk" || strings.Contains(strings.ToLower(word), "make")) { // never .env
				named, _ := fs.Glob(os.DirFS(dir), path.Clean(word))
				files = append(files, named...)
			}
		}
	}
	for _, file := range files[:min(len(files), maxIncludes)] {
		if info, err := os.Lstat(filepath.Join(dir, file)); err == nil && info.Mode().IsRegular() {
			more, err := textfile.Read(filepath.Join(dir, file), maxBytes)
			if err != nil {
				return "", err
			}
			text += "\n" + string(more)
		}
	}
	return text, nil
}

var miseDepends = lazy.Regexp(`(?m)^(#|//) ?\[?MISE\]? depends\w*`)

// taskFiles reads mise's tasks that are scripts: test/unit.sh is test:unit.
func taskFiles(folder string) (map[string][]string, error) {
	tasks := map[string][]string{}
	return tasks, fs.WalkDir(os.DirFS(folder), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || entry.Name()[0] == '.' {
			return err
		}
		body, err := textfile.Read(filepath.Join(folder, file), maxBytes)
		name := strings.TrimSuffix(strings.TrimSuffix(file, path.Ext(file)), "/_default")
		tasks[strings.ReplaceAll(name, "/", ":")] = []string{miseDepends().ReplaceAllString(string(body), "task ")}
		return cmp.Or(err, checkSize(tasks))
	})
}
