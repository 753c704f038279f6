// Package realpath finds where a path leads, even if its end does not exist yet.
package realpath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/unicode/norm"
)

const (
	// maxDetours bounds a path's links and missing names. No kernel follows as many links.
	maxDetours = 255
	// maxNameBytes is the longest name that common file systems hold.
	maxNameBytes = 255
)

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
	for detours := 0; len(rest) > 0; {
		name, next := rest[0], filepath.Join(place, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		// Windows reports a junction as irregular.
		if err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0 {
			place = next
			continue
		}
		switch detours++; {
		case detours > maxDetours:
			return "", errors.New("the path has a loop of links, or too many detours")
		case errors.Is(err, fs.ErrPermission):
			return "", err
		case errors.Is(err, syscall.ENAMETOOLONG) && len(name) <= maxNameBytes:
			return "", errors.New("the path leads too deep to be looked at")
		case err != nil && hasTwin(place, name):
			return "", errors.New("a name in the path is an existing one in another Unicode form")
		case err != nil:
			var back bool
			if rest, back = climbOut(rest); !back {
				return filepath.Join(next, filepath.Join(rest...)), nil
			}
			continue
		}
		if strings.HasPrefix(next, "/proc/") {
			return "", errors.New("a link in /proc leads elsewhere for each process")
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

// climbOut takes the segments after a missing name, below which there is no link.
// It returns those after the ".." that leaves that name, or all if none does.
func climbOut(segments []string) (rest []string, back bool) {
	depth := 1
	for i, segment := range segments {
		switch segment {
		case "", ".":
		case "..":
			if depth--; depth == 0 {
				return segments[i+1:], true
			}
		default:
			depth++
		}
	}
	return segments, false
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
