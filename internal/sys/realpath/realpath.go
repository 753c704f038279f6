// Package realpath finds where a path leads, even if its end does not exist yet.
package realpath

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/text/unicode/norm"
)

const (
	// maxDetours bounds a path's links and missing names. No kernel follows as many links.
	maxDetours = 255
	// maxNameBytes is the longest name that common file systems hold.
	maxNameBytes = 255

	separator = string(filepath.Separator)
)

// Resolve follows the links in an absolute path as the kernel would, dangling
// ones too: writing to one creates its target.
//
// A missing name whose folder holds it in another Unicode form, its twin, is read
// as that twin, as many tools read it. Others would create the name as spelled,
// so Resolve fails if the path goes on from a twin to some other place.
func Resolve(path string) (string, error) {
	var w walk
	place, err := w.resolve(path)
	if err == nil && w.twin != "" && !strings.HasPrefix(place+separator, w.twin+separator) {
		return "", errors.New("a name in the path is an existing one in another Unicode form, and leads elsewhere")
	}
	return place, err
}

// Of is [Resolve] for a path that may be relative to the working folder.
func Of(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return Resolve(path)
}

// Trace is [Resolve] for a judge who refuses a path that leaves a folder and
// comes back. Where a twin was read, the result goes to the name as spelled,
// and by ".." from there to where the twin leads. So a folder must hold both.
func Trace(path string) (string, error) {
	var w walk
	place, err := w.resolve(path)
	if err != nil || w.twin == "" {
		return place, err
	}
	onward, err := filepath.Rel(w.spelled, place)
	return w.spelled + separator + onward, err
}

// A walk remembers the first name that it read as its twin.
type walk struct{ spelled, twin string }

func (w *walk) resolve(path string) (string, error) {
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
		case err != nil:
			var back bool
			if twins := twinsOf(place, name); len(twins) > 1 {
				return "", errors.New("a name in the path could be several existing ones in other Unicode forms")
			} else if len(twins) == 1 {
				w.spelled, w.twin = cmp.Or(w.spelled, next), cmp.Or(w.twin, filepath.Join(place, twins[0]))
				rest = append(twins, rest...)
			} else if rest, back = climbOut(rest); !back {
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

// twinsOf returns the names in dir that are canonically equivalent to a missing one.
func twinsOf(dir, name string) (twins []string) {
	// Of ASCII, only these three have a second form. Most names thus cost no listing.
	if !strings.ContainsFunc(name, func(r rune) bool { return r > '~' || r == 'K' || r == ';' || r == '`' }) {
		return nil
	}
	entries, _ := os.ReadDir(dir) // nor could the tool list it
	name = norm.NFC.String(name)
	for _, entry := range entries {
		if norm.NFC.String(entry.Name()) == name {
			twins = append(twins, entry.Name())
		}
	}
	return twins
}

func split(path string) (root string, segments []string) {
	volume := filepath.VolumeName(path)
	return volume + separator, strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}
