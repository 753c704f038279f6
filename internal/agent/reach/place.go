package reach

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/lazy"
)

func below(dir, path string) string {
	switch {
	case path == "":
		return dir
	case !filepath.IsAbs(dir) || filepath.IsAbs(path) || os.IsPathSeparator(path[0]) || filepath.VolumeName(path) != "":
		return path
	}
	return strings.TrimSuffix(dir, string(filepath.Separator)) + string(filepath.Separator) + path
}

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}

// placesOf returns where an absolute path leads, under each way to read it.
func placesOf(path string) (places []string, err error) {
	// The kernel follows a link before a "..", and some programs drop both first.
	for _, spelling := range asSet([]string{path, filepath.Clean(path)}) {
		traced, err := realpath.Trace(spelling)
		if err != nil {
			return nil, err
		}
		// The two differ for a name that is on disk in another Unicode form.
		for _, place := range slices.Compact([]string{traced, filepath.Clean(traced)}) {
			places = append(places, withoutProse(place))
		}
	}
	return places, nil
}

var plainName = lazy.Regexp(`^\.?[\pL\pN_@+-][\pL\pM\pN_@+. -]*$`)

// withoutProse writes "_" for each missing segment that is something other than a
// name, such as "..." or a commit message, which a grant would refuse as a path.
func withoutProse(place string) string {
	segments := strings.Split(place, string(filepath.Separator))
	missing, end := false, len(segments[0])
	for i := 1; i < len(segments); i++ {
		end += 1 + len(segments[i])
		if missing = missing || !stat.IsEntry(place[:end]); missing && !plainName().MatchString(segments[i]) {
			segments[i] = "_"
		}
	}
	return strings.Join(segments, string(filepath.Separator))
}

// maxPathBytes is the longest path that Linux opens.
const maxPathBytes = 4096

var oddPlace = lazy.Regexp(`[\\\x00-\x1f\x7f-\x9f]|/[. ]+([/;?#]|$)|%2[eE]`)

// cannotFollow reports a place that a grant would refuse whatever its names, such as /dev/stderr.
func cannotFollow(place string) bool {
	_, err := realpath.Trace(place)
	return err != nil || oddPlace().MatchString(filepath.ToSlash(place))
}
