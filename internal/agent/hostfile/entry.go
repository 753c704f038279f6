package hostfile

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/text/jsondoc"
)

var (
	typeKeys = []string{"type", "transportType"}
	urlKeys  = []string{"httpUrl", "serverUrl", "url"}
	// wayKeys say how a server is reached. An entry's other keys are the host's.
	wayKeys = slices.Concat(typeKeys, urlKeys, []string{"command", "args", "env", "envFile", "cwd", "headers"})
)

// parse reads an entry that is no object as an empty one.
func parse(text string) *jsondoc.Document {
	d, err := jsondoc.ParseWithComments([]byte(text))
	if err != nil {
		d, _ = jsondoc.Parse(nil)
	}
	return d
}

// Connect returns the program and arguments of an entry that runs "mandat connect", or else nil.
func (e Entry) Connect() []string {
	var way struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	d := parse(e.Text)
	if json.Unmarshal(d.Value(d.Root()), &way) != nil || !slices.Contains(way.Args, "connect") {
		return nil
	}
	if !strings.HasPrefix(filepath.Base(way.Command), "mandat") && !slices.Contains(way.Args, "--as") {
		return nil
	}
	return append([]string{way.Command}, way.Args...)
}

var inShellLine = regexp.MustCompile(`mandat\S* connect `)

// RunsConnect also finds it in a shell line.
func (e Entry) RunsConnect() bool {
	d := parse(e.Text)
	return e.Connect() != nil || inShellLine.Match(d.Value(d.Root()))
}

// Running returns the entry with a command in place of its own way to the server.
func (e Entry) Running(command []string) Entry {
	d := parse(e.Text)
	if env, _ := values(d, "env"); slices.Equal(e.Connect(), command) && len(env) == 0 {
		return e // however the host has laid it out since
	}
	var args []string
	for _, arg := range command[1:] {
		args = append(args, jsondoc.Quote(arg))
	}
	members := []jsondoc.Member{{Name: "command", Text: jsondoc.Quote(command[0])}, {Name: "args", Text: "[" + strings.Join(args, ", ") + "]"}}
	for _, key := range typeKeys {
		if _, stated := d.Find(d.Root(), key); stated {
			members = append(members, jsondoc.Member{Name: key, Text: `"stdio"`})
		}
	}
	d.Set(d.Root(), members, wayKeys...)
	e.Text = d.String()
	return e
}

// Restored returns the entry with the way to the server that the text original
// has. The host's own keys stay, and so do variables that were added since.
func (e Entry) Restored(original string) Entry {
	d, old := parse(e.Text), parse(original)
	added, _ := values(d, "env") // what is no text is no variable
	var members []jsondoc.Member
	for _, n := range old.Children(old.Root()) {
		if slices.Contains(wayKeys, n.Name) {
			members = append(members, jsondoc.Member{Name: n.Name, Text: old.Text(n)})
		}
	}
	d.Set(d.Root(), members, wayKeys...)
	e.Text = d.String()
	return e.With("env", added)
}

// With returns the entry with these values in its "env" or its "headers".
func (e Entry) With(key string, values map[string]string) Entry {
	if len(values) == 0 {
		return e
	}
	d := parse(e.Text)
	if n, found := d.Find(d.Root(), key); !found || d.Value(n).Kind() != '{' {
		d.Set(d.Root(), []jsondoc.Member{{Name: key, Text: "{}"}})
	}
	var members []jsondoc.Member
	for _, name := range slices.Sorted(maps.Keys(values)) {
		members = append(members, jsondoc.Member{Name: name, Text: jsondoc.Quote(values[name])})
	}
	object, _ := d.Find(d.Root(), key)
	d.Set(object, members)
	e.Text = d.String()
	return e
}

// Private names the parts of the entry that may hold a secret. With onlyEnv, the rest is connect's.
func (e Entry) Private(onlyEnv bool) (names []string) {
	d := parse(e.Text)
	for _, n := range d.Children(d.Root()) {
		switch inner := d.Children(n); {
		case n.Name == "env", n.Name == "headers" && !onlyEnv:
			for _, value := range inner {
				names = append(names, n.Name+"."+value.Name)
			}
		case !onlyEnv && (n.Name == "args" && len(inner) > 0 || slices.Contains(urlKeys, n.Name)):
			names = append(names, n.Name)
		}
	}
	return names
}
