package grant

import (
	"iter"
	"math"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/mandat/mandat/internal/text/lazy"
)

// A filePath is a path in segments. Its spelling, never the operating system that
// runs the check, says whether POSIX or Windows rules apply.
type filePath struct {
	// The first segment is the volume: "/", "d:", ".", or "//" before a server and a
	// share. On Windows, ASCII letters are in lower case.
	segments []string
	// floor is the fewest segments that a ".." climbed back to.
	floor int
}

// covers also refuses a path that leaves the folder and comes back, since the
// detour could pass through any link on the machine.
func (folder filePath) covers(p filePath) bool {
	return p.floor >= len(folder.segments) && hasPrefix(p.segments, folder.segments)
}

func hasPrefix(list, prefix []string) bool {
	return len(list) >= len(prefix) && slices.Equal(list[:len(prefix)], prefix)
}

func readFolder(n node) (filePath, *Error) {
	if err := n.expect(stringKind); err != nil {
		return filePath{}, err
	}
	parse := parsePath
	if !isAbsolute(n.text) {
		parse = parseRelative
	}
	folder, err := parse(n.text)
	switch {
	case err != nil:
	case n.text == "":
		err = problem("is empty")
	case folder.floor != math.MaxInt:
		err = problem("has a .. segment")
	case strings.Contains(n.text, "*"):
		err = problem("has a *, but is not a pattern")
	default:
		return folder, nil
	}
	return filePath{}, problem("%s %s", quote(n.text), err.Message).hint(`write a folder's full path, such as /srv/app or 'D:\proj', or a relative one such as docs/api`)
}

// paths returns every place that v may lead to.
func (v value) paths() ([]filePath, *Error) {
	text, err := v.text()
	if err != nil {
		return nil, err
	}
	places, err := v.follow(text)
	if err != nil {
		return nil, err
	}
	paths := make([]filePath, len(places))
	for i, place := range places {
		if paths[i], err = parsePath(place); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// follow resolves the links in text, if the call can. Folders in a grant are
// never resolved: a child could otherwise name a link out of its parent's.
func (v value) follow(text string) ([]string, *Error) {
	// Merely looking at a network path can hand the machine's login to its server.
	if v.resolve == nil || isNetworkPath(text) {
		return []string{text}, nil
	}
	if _, err := parsePath(text); err != nil && !isPlainRelative(text) {
		return nil, err
	}
	places := []string{text}
	// A POSIX kernel follows a link before a "..". Windows and many tools drop both first.
	if slashed := strings.ReplaceAll(text, `\`, "/"); slices.Contains(strings.Split(slashed, "/"), "..") {
		places = append(places, path.Clean(slashed))
	}
	for _, place := range places {
		if trimmed := strings.TrimSpace(place); trimmed != place { // as some tools do
			places = append(places, trimmed)
		}
	}
	for i := range places {
		var err error
		if places[i], err = v.resolve(places[i]); err != nil {
			return nil, problem("cannot be resolved").hint("send an absolute path that the verifier can read")
		}
	}
	return places, nil
}

func isSeparator(c byte) bool { return c == '/' || c == '\\' }

// segmentsOf yields what stands between separators, unless it is empty.
func segmentsOf(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for end := range len(text) + 1 {
			if end < len(text) && !isSeparator(text[end]) {
				continue
			}
			if end > start && !yield(text[start:end]) {
				return
			}
			start = end + 1
		}
	}
}

func isNetworkPath(text string) bool {
	return len(text) >= 2 && isSeparator(text[0]) && isSeparator(text[1])
}

func hasDrive(text string) bool {
	return len(text) >= 3 && text[1] == ':' && isSeparator(text[2]) && 'a' <= text[0]|0x20 && text[0]|0x20 <= 'z'
}

func isAbsolute(text string) bool {
	return strings.HasPrefix(text, "/") || hasDrive(text) || isNetworkPath(text)
}

// isPlainRelative excludes what tools expand or trim: ~, $HOME, %TEMP%, @file, file: and D:x.
func isPlainRelative(text string) bool {
	return text != "" && len(text) <= maxPathBytes && text == strings.TrimSpace(text) &&
		!strings.ContainsAny(text[:1], `/\~$%@"'`) && !strings.Contains(text, ":")
}

func parsePath(text string) (filePath, *Error) {
	volume, rest, fixed := "/", text, 1 // fixed counts the segments that ".." cannot remove
	switch {
	case len(text) > maxPathBytes:
		return filePath{}, problem("is longer than %d bytes", maxPathBytes)
	case !isPrintableASCII(text) && strings.ContainsFunc(text, unicode.IsControl):
		return filePath{}, problem("has a control character")
	case !isAbsolute(text):
		return filePath{}, problem("is not an absolute path").hint("send the absolute path")
	case hasDrive(text):
		volume, rest = lowerASCII(text[:2]), lowerASCII(text[2:])
	case isNetworkPath(text):
		volume, rest, fixed = "//", lowerASCII(text), 3
	case strings.Contains(text, `\`):
		return filePath{}, problem("has a backslash, which only some systems take for a separator")
	}
	p := filePath{segments: append(make([]string, 0, 8), volume), floor: math.MaxInt}
	for segment := range segmentsOf(rest) {
		switch {
		case segment == "." && len(p.segments) >= fixed:
		case segment == ".." && len(p.segments) > fixed:
			p.segments = p.segments[:len(p.segments)-1]
			p.floor = min(p.floor, len(p.segments))
		case mayClimb(segment):
			return filePath{}, problem("has a segment that could lead elsewhere")
		case volume != "/" && !isWindowsName(segment):
			return filePath{}, problem("names a Windows stream, device or alias")
		default:
			p.segments = append(p.segments, segment)
		}
	}
	if len(p.segments) < fixed {
		return filePath{}, problem("names a server but no share")
	}
	return p, nil
}

// mayClimb reports whether some reader could take segment for "." or "..":
// after decoding escapes, dropping ";parameters", trimming, or normalising Unicode.
func mayClimb(segment string) bool {
	if isPlainName(segment) {
		return false
	}
	for range 2 { // a proxy and a server may each decode once
		if decoded, err := url.PathUnescape(segment); err == nil {
			segment = decoded
		} else if strings.Contains(lowerASCII(segment), "%2e") || strings.Contains(segment, "..") {
			return true
		}
	}
	for part := range segmentsOf(norm.NFKC.String(segment)) {
		if end := strings.IndexAny(part, ";?#\x00"); end >= 0 {
			part = part[:end]
		}
		if strings.Contains(part, ".") && only(part, ". \t\r\n") {
			return true
		}
	}
	return false
}

// isPlainName reports whether every reader takes segment as it stands: it has
// only ASCII letters, digits, "-", "_" and, but for at its ends, dots.
func isPlainName(segment string) bool {
	for i, c := range []byte(segment) {
		letter, digit := 'a' <= c|0x20 && c|0x20 <= 'z', '0' <= c && c <= '9'
		if !letter && !digit && c != '-' && c != '_' && (c != '.' || i == 0 || i == len(segment)-1) {
			return false
		}
	}
	return true
}

func isPrintableASCII(text string) bool {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' {
			return false
		}
	}
	return true
}

var windowsDevice = lazy.Regexp(`^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)`)

func isWindowsName(lower string) bool {
	return !strings.ContainsAny(lower, `<>:"|?*`) && lower == strings.TrimRight(lower, ". ") && !windowsDevice().MatchString(lower)
}

// lowerASCII leaves other letters alone: Unicode's folding joins names, such as
// k and the Kelvin sign, that file systems and DNS keep apart.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}
