// Package realpath finds where a path leads, even if its end does not exist yet.
package realpath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// maxLinks is above what any kernel follows.
const maxLinks = 255

// Resolve follows the links in an absolute path as the kernel would, dangling
// ones too: writing to one creates its target.
func Resolve(path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", errors.New("the path is not absolute")
	}
	// Merely looking at a network path can hand the machine's login to its server.
	if len(filepath.VolumeName(path)) > len("c:") {
		return path, nil
	}
	place, rest := split(path)
	for links := 0; len(rest) > 0; {
		next := filepath.Join(place, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if errors.Is(err, fs.ErrPermission) {
			return "", err
		}
		if err != nil && hasTwin(place, filepath.Base(next)) {
			return "", errors.New("a name in the path is an existing one in another Unicode form")
		}
		// Windows reports a junction as irregular.
		if err != nil || info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0 {
			place = next
			continue
		}
		if strings.HasPrefix(next, "/proc/") {
			return "", errors.New("a link in /proc leads elsewhere for each process")
		}
		if links++; links > maxLinks {
			return "", errors.New("the path has a loop of links")
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", err
		}
		root, segments := split(target)
		switch {
		case filepath.IsAbs(target):
			place = root
		case target != "" && os.IsPathSeparator(target[0]):
			place, _ = split(place)
		}
		rest = append(segments, rest...)
	}
	return place, nil
}

// hasTwin reports whether dir holds a name that is canonically equivalent to a
// missing one. Some tools then open that, and it could be a link.
func hasTwin(dir, name string) bool {
	// Of ASCII, only these three have a second form. Most names thus cost no listing.
	if !strings.ContainsFunc(name, func(r rune) bool { return r > '~' || r == 'K' || r == ';' || r == '`' }) {
		return false
	}
	entries, _ := os.ReadDir(dir) // nor could the tool list it
	name = norm.NFC.String(name)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return norm.NFC.String(entry.Name()) == name })
}

func split(path string) (root string, segments []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}
