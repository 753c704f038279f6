// Package configfile reads the file of "mandat gateway --config". Its types can
// be marshalled to YAML too.
//
// A fault in one server's entry is that server's [Server.Problem], and not the file's.
package configfile

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// MaxServers bounds a file. Each server holds a lease, and a few open files.
const MaxServers = 1000

// A name is shown in logs and metrics, and asked for in a URL.
var validName = lazy.Regexp(`^[\pL\pN_][\pL\pN_.@-]{0,99}$`)

// A File is a gateway's configuration.
type File struct {
	Version int `yaml:"version"`
	// Origins are the browser origins of each server that has no list of its own.
	Origins []string          `yaml:"origins,omitempty,flow"`
	Servers map[string]Server `yaml:"servers"`
}

// Load reads a file, and makes each path in it absolute.
func Load(path string) (File, error) {
	text, err := textfile.Read(path, yamlfile.MaxBytes)
	if err != nil {
		return File{}, fmt.Errorf("read the configuration: %w", err)
	}
	file, err := Parse(text)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	for name, server := range file.Servers {
		if server.Problem != nil {
			server.Problem = fmt.Errorf("%s: %w", path, server.Problem)
		}
		file.Servers[name] = server.In(folder)
	}
	return file, err
}

// Parse reads YAML or JSON, in UTF-8 or UTF-16. Paths stay as they are written.
func Parse(data []byte) (File, error) {
	var file File
	err := yamlfile.Decode(data, &file)
	// The version comes first, since a newer one may have other keys.
	if err := yamlfile.CheckVersion(file.Version); err != nil {
		return File{}, err
	}
	switch {
	case err != nil:
		return File{}, err
	case file.Servers == nil: // as in a file that was cut short
		return File{}, errors.New(`there are no servers: list them under "servers", or write "servers: {}"`)
	case len(file.Servers) > MaxServers:
		return File{}, fmt.Errorf("there are more than %d servers", MaxServers)
	}
	if file.Origins, err = Origins(file.Origins); err != nil {
		line, _ := yamlfile.Line(data, "/origins")
		return File{}, fmt.Errorf("line %d: %w", line, err)
	}
	for name, server := range file.Servers {
		switch {
		case server.Problem != nil:
		case !validName().MatchString(name):
			server.Problem = fmt.Errorf("%.40q cannot name a server: use up to 100 letters, digits and any of _ . @ -", name)
		default:
			server.Problem = server.check()
		}
		file.Servers[name] = server
	}
	return file, nil
}
