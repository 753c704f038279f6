package hostfile

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/text/jsondoc"
	"github.com/mandat/mandat/internal/text/lazy"
)

var (
	typeKeys = []string{"type", "transport", "transportType"}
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

var inShellLine = lazy.Regexp(`mandat\S* connect `)

// RunsConnect also finds it in a shell line.
func (e Entry) RunsConnect() bool {
	d := parse(e.Text)
	return e.Connect() != nil || inShellLine().Match(d.Value(d.Root()))
}

// Running returns the entry with a command in place of its own way to the server.
func (e Entry) Running(command []string) Entry {
	d := parse(e.Text)
	if slices.Equal(e.Connect(), command) && first(d, "cwd", "envFile") == "" && e.Private(true) == nil {
		return e // however the host has laid it out since
	}
	members := commandMembers(command)
	for _, key := range typeKeys {
		if _, stated := d.Find(d.Root(), key); stated {
			members = append(members, jsondoc.Member{Name: key, Text: `"stdio"`})
		}
	}
	d.Set(d.Root(), members, wayKeys...)
	e.Text = d.String()
	return e
}

func commandMembers(command []string) []jsondoc.Member {
	var args []string
	for _, arg := range command[1:] {
		args = append(args, jsondoc.Quote(arg))
	}
	return []jsondoc.Member{{Name: "command", Text: jsondoc.Quote(command[0])}, {Name: "args", Text: "[" + strings.Join(args, ", ") + "]"}}
}

// Restored returns the entry with the way to the server that the text original
// has. The host's own keys stay, and so does what was added for the server since.
func (e Entry) Restored(original string) Entry {
	d, old := parse(e.Text), parse(original)
	added, envFile := Launch{Dir: first(d, "cwd")}, first(d, "envFile")
	added.Env, _ = values(d, "env") // what is no text is no value
	added.Headers, _ = values(d, "headers")
	var members []jsondoc.Member
	for _, n := range old.Children(old.Root()) {
		if slices.Contains(wayKeys, n.Name) {
			members = append(members, jsondoc.Member{Name: n.Name, Text: old.Text(n)})
		}
	}
	d.Set(d.Root(), members, wayKeys...)
	setText(d, "envFile", envFile)
	e.Text = d.String()
	return e.With(added)
}

// With returns the entry with those parts of a launch that are set.
func (e Entry) With(l Launch) Entry {
	d := parse(e.Text)
	if len(l.Command) > 0 {
		d.Set(d.Root(), commandMembers(l.Command))
	}
	stated := slices.IndexFunc(urlKeys, func(key string) bool { return first(d, key) != "" })
	if stated < 0 {
		stated = len(urlKeys) - 1
	}
	setText(d, urlKeys[stated], l.URL)
	setText(d, "cwd", l.Dir)
	setValues(d, "env", l.Env)
	setValues(d, "headers", l.Headers)
	e.Text = d.String()
	return e
}

func setText(d *jsondoc.Document, key, text string) {
	if text != "" {
		d.Set(d.Root(), []jsondoc.Member{{Name: key, Text: jsondoc.Quote(text)}})
	}
}

func setValues(d *jsondoc.Document, key string, values map[string]string) {
	if len(values) == 0 {
		return
	}
	if n, found := d.Find(d.Root(), key); !found || d.Value(n).Kind() != '{' {
		d.Set(d.Root(), []jsondoc.Member{{Name: key, Text: "{}"}})
	}
	var members []jsondoc.Member
	for _, name := range slices.Sorted(maps.Keys(values)) {
		members = append(members, jsondoc.Member{Name: name, Text: jsondoc.Quote(values[name])})
	}
	object, _ := d.Find(d.Root(), key)
	d.Set(object, members)
}

// Private names the parts of the entry that may hold a secret. In one that is guarded, the arguments are connect's.
func (e Entry) Private(isGuarded bool) (names []string) {
	d := parse(e.Text)
	for _, n := range d.Children(d.Root()) {
		switch inner := d.Children(n); {
		case n.Name == "env", n.Name == "headers":
			for _, value := range inner {
				names = append(names, n.Name+"."+value.Name)
			}
		case !isGuarded && (n.Name == "args" && len(inner) > 0 || slices.Contains(urlKeys, n.Name)):
			names = append(names, n.Name)
		}
	}
	return names
}

// Holds reports whether the entry has each value that may be a secret in the text of another.
func (e Entry) Holds(other string) bool {
	own := privateValues(e.Text)
	return !slices.ContainsFunc(privateValues(other), func(value string) bool { return !slices.Contains(own, value) })
}

func privateValues(text string) (found []string) {
	d := parse(text)
	for _, key := range slices.Concat(urlKeys, []string{"args", "env", "headers"}) {
		n, _ := d.Find(d.Root(), key)
		for _, part := range append(d.Children(n), n) {
			if value, ok := scalar(d.Value(part)); ok {
				found = append(found, value)
			}
		}
	}
	return found
}

// InheritsEnvironment reports whether the host hands all its variables to a command.
// Claude Desktop, which fills in none, hands on only the likes of PATH.
func (e Entry) InheritsEnvironment() bool { return e.syntax.braced }
