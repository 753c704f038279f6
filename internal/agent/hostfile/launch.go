package hostfile

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/jsondoc"
	"github.com/mandat/mandat/internal/text/lazy"
)

// ErrDisabled is for an entry that the host does not start.
var ErrDisabled = errors.New("it is disabled")

// A Launch is how the host reaches a server, with its variables filled in. It has a Command or a URL.
type Launch struct {
	Command []string          `json:"command,omitempty"`
	Dir     string            `json:"dir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// hostsOwn are the keys that ask for something that only the host can do.
var hostsOwn = [][2]string{
	{"oauth", signsIn}, {"auth", signsIn}, {"authProviderType", signsIn},
	{"headersHelper", "the host runs a program for its headers"},
	{"sandboxEnabled", "the host runs it in a sandbox, which the gateway would not"},
}

const signsIn = "the host signs in to it, which the gateway cannot"

// credentialKey finds the keys in which some hosts take a secret, each in its own way.
var credentialKey = lazy.Regexp(`(?i)token|secret|password|api[_-]?key|.headers$|^(requestInit|requestOptions|environment|authorization)$`)

// Disabled reports whether the entry is switched off.
func (e Entry) Disabled() bool {
	d := parse(e.Text)
	return string(member(d, "disabled")) == "true" || string(member(d, "enabled")) == "false"
}

// Launch returns the way to the server, or says why only the host can take it.
func (e Entry) Launch() (l Launch, err error) {
	d := parse(e.Text)
	if e.Disabled() {
		return l, ErrDisabled
	}
	for _, own := range hostsOwn {
		if kind := member(d, own[0]).Kind(); kind != 0 && kind != 'f' && kind != 'n' {
			return l, fmt.Errorf("%s (%s)", own[1], own[0])
		}
	}
	for _, n := range d.Children(d.Root()) {
		if kind := d.Value(n).Kind(); (kind == '"' || kind == '{') && credentialKey().MatchString(n.Name) {
			return l, fmt.Errorf(`only the host knows what to do with its %.40q; give that in "env" or "headers"`, n.Name)
		}
	}
	x := expander{Entry: e}
	command, address := first(d, "command"), first(d, urlKeys...)
	switch transport := strings.ToLower(first(d, typeKeys...)); {
	case transport == "sse":
		return l, errors.New("it uses the SSE transport of 2024, which the gateway does not speak")
	case transport == "ws", transport == "websocket", strings.HasPrefix(address, "ws"):
		return l, errors.New("it uses WebSockets, which the gateway does not speak")
	case command != "" && address != "":
		return l, errors.New("it has both a command and a URL")
	case command != "":
		l, err = x.local(d, command)
	case address != "":
		l, err = x.remote(d, address)
	default:
		return l, errors.New("it has no command and no URL")
	}
	return l, cmp.Or(x.err, err)
}

// relative finds an argument that is surely a path from the working folder.
var relative = lazy.Regexp(`(^|=)\.\.?($|[/\\])`)

func (x *expander) local(d *jsondoc.Document, program string) (l Launch, err error) {
	if x.own, err = values(d, "env"); err != nil {
		return l, err
	}
	l.Command = []string{x.expand(program)}
	if args, found := d.Find(d.Root(), "args"); found {
		if kind := d.Value(args).Kind(); kind != '[' && kind != 'n' {
			return l, errors.New(`its "args" is not a list`)
		}
		for _, n := range d.Children(args) {
			arg, ok := scalar(d.Value(n))
			if !ok {
				return l, errors.New(`its "args" holds something other than text`)
			}
			l.Command = append(l.Command, x.expand(arg))
		}
	}
	cwd, envFile := x.expand(first(d, "cwd")), x.expand(first(d, "envFile"))
	isRelative := func(path string) bool { return path != "" && !filepath.IsAbs(path) }
	if x.project == "" && (isRelative(cwd) || isRelative(envFile) || cwd == "" && slices.ContainsFunc(l.Command, relative().MatchString)) {
		return l, errors.New("it has a relative path, and this file does not say from which folder")
	}
	home, _ := os.UserHomeDir() // without one, the server fails to start
	l.Dir, l.Env = within(cmp.Or(x.project, home), cwd), map[string]string{}
	if envFile != "" {
		if l.Env, err = readEnvFile(within(x.project, envFile)); err != nil {
			return l, err
		}
	}
	maps.Copy(l.Env, x.expandAll(x.own))
	if path, isSet := l.Env["PATH"]; isSet {
		folders := filepath.SplitList(path)
		for i, folder := range folders {
			folders[i] = within(l.Dir, folder)
		}
		l.Env["PATH"] = strings.Join(folders, string(filepath.ListSeparator))
	}
	return l, nil
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func (x *expander) remote(d *jsondoc.Document, address string) (l Launch, err error) {
	headers, err := values(d, "headers")
	if err != nil {
		return l, err
	}
	// A client sets these itself.
	maps.DeleteFunc(headers, func(name, _ string) bool {
		return strings.EqualFold(name, "Content-Type") || strings.EqualFold(name, "Accept")
	})
	l.URL, l.Headers = strings.TrimSpace(x.expand(address)), x.expandAll(headers)
	u, err := url.Parse(l.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return l, errors.New("its URL does not start with http:// or https:// and a host")
	}
	if u.User != nil {
		password, _ := u.User.Password()
		l.Headers["Authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
		u.User = nil
		l.URL = u.String()
	}
	return l, nil
}

func member(d *jsondoc.Document, key string) jsontext.Value {
	n, _ := d.Find(d.Root(), key) // a missing one has no text
	return d.Value(n)
}

// first returns the text of the first of these keys that has any.
func first(d *jsondoc.Document, keys ...string) (text string) {
	for _, key := range keys {
		found, _ := scalar(member(d, key))
		text = cmp.Or(text, found)
	}
	return text
}

// scalar takes a number or a boolean as it is written.
func scalar(value jsontext.Value) (text string, ok bool) {
	switch value.Kind() {
	case '"':
		unquoted, err := jsontext.AppendUnquote(nil, value)
		return string(unquoted), err == nil
	case '0', 't', 'f':
		return string(value), true
	}
	return "", false
}

// values reads "env" or "headers", in which null means none.
func values(d *jsondoc.Document, key string) (map[string]string, error) {
	all := map[string]string{}
	object, _ := d.Find(d.Root(), key)
	if kind := d.Value(object).Kind(); kind != '{' && kind != 'n' && kind != 0 {
		return all, fmt.Errorf("its %q is not an object", key)
	}
	for _, n := range d.Children(object) {
		if text, ok := scalar(d.Value(n)); ok {
			all[n.Name] = text
		} else if d.Value(n).Kind() != 'n' {
			return all, fmt.Errorf("its %q holds something other than text", key)
		}
	}
	return all, nil
}
