package mcpinit

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/agent/hostfile"
	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

const configHeader = `# Written by "mandat init mcp", which keeps your settings here but not your comments.
# A command's arguments and a URL may hold secrets.
`

func (p *Profile) readConfig() (configfile.File, error) {
	text, err := textfile.Read(p.config(), yamlfile.MaxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return configfile.File{Version: 1, Servers: map[string]configfile.Server{}}, nil
	} else if err != nil {
		return configfile.File{}, err
	}
	file, err := configfile.Parse(text)
	for _, server := range file.Servers { // written back, it would lose what was not understood
		err = errors.Join(err, server.Problem)
	}
	if err != nil {
		return file, fmt.Errorf("%s: %w", p.config(), err)
	}
	return file, nil
}

// updated returns an entry with what has changed in the host's since the last
// run. The rest stays, since its owner may have edited it.
func updated(c configfile.Server, was, is hostfile.Launch) configfile.Server {
	if c.As == "" || (was.URL == "") != (is.URL == "") {
		c, was = configfile.Server{Roots: is.URL == ""}, hostfile.Launch{}
	}
	if !slices.Equal(was.Command, is.Command) || was.Dir != is.Dir {
		c.Command, c.Dir = is.Command, is.Dir
	}
	if was.URL != is.URL {
		c.MCP = is.URL
	}
	c.Env, c.Headers = updatedValues(c.Env, was.Env, is.Env), updatedValues(c.Headers, was.Headers, is.Headers)
	return c
}

func updatedValues(old map[string]configfile.Value, was, is map[string]string) map[string]configfile.Value {
	values := map[string]configfile.Value{}
	for name, value := range old {
		_, had := was[name]
		if _, has := is[name]; has || !had {
			values[name] = value
		}
	}
	for name, text := range is {
		if before, had := was[name]; !had || before != text {
			values[name] = configfile.Value{Text: text}
		}
	}
	return values
}

// stow moves each value to a file of its own, unless that would change it.
func (p *Profile) stow(verifier string, values map[string]configfile.Value) error {
	for name, value := range values {
		read, err := textfile.Decode([]byte(value.Text))
		if value.Text == "" || name == "PATH" || err != nil || string(bytes.TrimSpace(read)) != value.Text {
			continue
		}
		sum := sha256.Sum256([]byte(name)) // names may differ only in case
		file := fmt.Sprintf("%s/%s-%x", secretsDir(verifier), slug(name), sum[:3])
		if err := writePrivate(p.path(file), read); err != nil {
			return err
		}
		values[name] = configfile.Value{File: file, Verbatim: strings.EqualFold(name, "Authorization")}
	}
	return nil
}

// writeConfig leaves the file, with its comments, if no setting has changed.
func (s *Setup) writeConfig(file configfile.File) error {
	before, err := marshal(file)
	if err != nil {
		return err
	}
	for verifier := range s.profile.Servers {
		delete(file.Servers, verifier)
	}
	for _, server := range s.guarded() {
		c := server.config
		c.As, c.Tools = keyFile(server.Verifier), toolsFile(server.Verifier)
		if err := errors.Join(s.profile.stow(server.Verifier, c.Env), s.profile.stow(server.Verifier, c.Headers)); err != nil {
			return err
		}
		file.Servers[server.Verifier] = c
	}
	after, err := marshal(file)
	if err != nil || bytes.Equal(before, after) && stat.Exists(s.profile.config()) {
		return err
	}
	return writePrivate(s.profile.config(), after)
}

func marshal(file configfile.File) ([]byte, error) {
	text := bytes.NewBufferString(configHeader)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := encoder.Encode(file)
	return text.Bytes(), err
}
