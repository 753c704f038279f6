package draft

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/wording"
)

const (
	maxFolders      = 32
	maxSegments     = 16
	maxSegmentBytes = 100
)

// A folder is a volume and the segments below it. The volume is "/", "C:/",
// "//server/share/", or "" for a relative path.
type folder struct {
	volume   string
	segments []string
	n        int
}

func (f folder) String() string {
	if text := f.volume + strings.Join(f.segments, "/"); text != "" {
		return text
	}
	return "."
}

func (f folder) cut(n int) folder {
	f.segments = f.segments[:min(n, len(f.segments))]
	return f
}

// shared counts the segments that two folders have in common, and is -1 across volumes.
func (f folder) shared(other folder) (n int) {
	same := func(a, b string) bool { return a == b || len(f.volume) > 1 && lowerASCII(a) == lowerASCII(b) }
	if !same(f.volume, other.volume) {
		return -1
	}
	for n < min(len(f.segments), len(other.segments)) && same(f.segments[n], other.segments[n]) {
		n++
	}
	return n
}

func (f folder) covers(other folder) bool { return f.shared(other) == len(f.segments) }

func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}

var volume = lazy.Regexp(`^([A-Za-z]:/|//+[^/]+/+[^/]+/?|/)?`)

// splitPath returns as much of a path as can be written down, and whether that is all.
func splitPath(text string) (f folder, whole bool) {
	text = strings.ReplaceAll(text, `\`, "/")
	f.volume = strings.Clone(volume().FindString(text))
	keep := maxSegments
	for segment := range strings.SplitSeq(text[len(f.volume):], "/") {
		switch segment {
		case "", ".":
		case "..": // a grant's folder must hold every step of the way
			f = f.cut(max(len(f.segments)-1, 0))
			keep = min(keep, len(f.segments))
		default:
			f.segments = append(f.segments, segment)
		}
	}
	if len(f.volume) > 3 {
		f.volume = strings.TrimSuffix(f.volume, "/") + "/"
	}
	return f.cut(keep), len(f.segments) <= keep
}

func isUnwritable(segment string) bool {
	return len(segment) > maxSegmentBytes || strings.Contains(segment, "*") || segment != strings.TrimSpace(segment) || looksSecret(segment)
}

// cutAt ends f before the first segment that matches.
func (f folder) cutAt(matches func(string) bool) folder {
	if i := slices.IndexFunc(f.segments, matches); i >= 0 {
		return f.cut(i)
	}
	return f
}

// clone lets go of the call's text.
func (f folder) clone() folder {
	f.segments = slices.Clone(f.segments)
	for i, segment := range f.segments {
		f.segments[i] = strings.Clone(segment)
	}
	return f
}

var (
	// A vast folder is never drafted: a drive, a home, or a part of the system.
	vastFolder = lazy.Regexp(`(?i)^(/mnt/[a-z])?(/|/(home|users|var/home|export/home|volumes|media|run/media)(/[^/]+)?|` +
		`/((home|users|var/home|export/home)/[^/]+|root)/(\.config|\.local|\.ssh|\.aws|\.gnupg|\.kube|\.docker|library|appdata)|` +
		`/root|/(private/)?(etc|var)|/private|` +
		`/(usr|usr/local|var/lib|opt|srv|mnt|dev|proc|sys|run|bin|lib|boot|system|library|windows|program files|programdata))?$`)
	// A shared folder holds unrelated things, so two of them do not bring the rest.
	sharedFolder = lazy.Regexp(`(?i)^/(data|var/log|var/www|(private/)?(var/)?tmp)$|^/(home|users)/[^/]+/(code|dev|git|src|work)$|` +
		`/(projects|repos|workspaces|documents|desktop|downloads|tenants|customers|clients|users|home)$`)
	apiRoot   = lazy.Regexp(`(?i)^(/(api|rest|v\d[\w.]*))*/?$`)
	idSegment = lazy.Regexp(`^[^vV].*\d|^\d|\d{3}|@`)
	extension = lazy.Regexp(`\.[A-Za-z0-9]{1,10}$`)

	absolutePath = lazy.Regexp(`^(/[^\s]|/$|[A-Za-z]:[/\\]|\\\\|~/)[^\n]*$`)
	relativeFile = lazy.Regexp(`^(\./\S*|[^\s:]+/[^\s/:]+\.[A-Za-z][A-Za-z0-9]{0,4})$`)
	folderName   = lazy.Regexp(`(?i)dir($|s|[^e]|ector)|folder|cwd|tree`)
	httpMethod   = lazy.Regexp(`/(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)$`)
)

// folders generalises paths: those of files, or with web those of an HTTP API.
type folders struct {
	site
	web, hasID bool
	// What the names say that the paths lead to.
	files, directories bool

	list    []folder
	tooMany bool
	secrets unseenSecrets
}

func newFolders(s site) *folders {
	f := &folders{site: s, web: s.kind == URL || s.depth == 1 && s.name == "path" && httpMethod().MatchString(s.tool)}
	f.files = slices.Contains(wordsOf(s.name), "file")
	f.directories = folderName().MatchString(s.name) || !f.files && folderName().MatchString(s.tool)
	return f
}

func (f *folders) resembles(text string) bool {
	return f.kind == Path && text != "" || absolutePath().MatchString(text) || (f.kind != Target || !strings.Contains(f.name, "repo")) && relativeFile().MatchString(text)
}

func (f *folders) isVast(dir folder) bool {
	below := "/" + strings.Join(dir.segments, "/")
	if f.web {
		return apiRoot().MatchString(below)
	}
	return dir.volume != "" && vastFolder().MatchString(below)
}

func (f *folders) isShared(dir folder) bool {
	return !f.web && (dir.String() == "." || dir.volume != "" && sharedFolder().MatchString("/"+strings.Join(dir.segments, "/")))
}

// folderOf returns the folder that a person would write for one path: a file's
// own, unless that is vast or the top of a repository.
func (f *folders) folderOf(j judge, text string, value jsontext.Value) (folder, bool) {
	path, whole := splitPath(text)
	if !j.passes("path_under", path.cut(0).String(), value) || looksSecret(path.volume) {
		return path, false
	}
	dir, last := path, len(path.segments)-1
	if known := slices.IndexFunc(f.list, func(known folder) bool { return known.covers(path) }); known >= 0 {
		return f.list[known].cut(maxSegments), true
	}
	if whole && last >= 0 && !f.web && !f.directories && (f.files || extension().MatchString(text)) {
		if parent := path.cut(last); !f.isVast(parent) && parent.String() != "." {
			dir = parent
		}
	}
	dir = dir.cutAt(isUnwritable)
	return dir, !f.isVast(dir)
}

func (f *folders) add(l *learner, text string, value jsontext.Value) bool {
	if f.tooMany {
		return true
	}
	dir, ok := f.folderOf(l.judge, text, value)
	if !ok {
		return false
	}
	if f.web {
		f.hasID = f.hasID || slices.ContainsFunc(strings.Split(text, "/"), idSegment().MatchString)
	} else {
		f.secrets.see(l.judge, value)
	}
	if known := slices.IndexFunc(f.list, func(known folder) bool { return known.covers(dir) }); known >= 0 {
		f.list[known].n++
		return true
	}
	dir.n = 1
	f.insert(f.widened(dir).clone())
	f.tooMany = len(f.list) > maxFolders || !l.take(len(dir.String())+16*maxSegments)
	return true
}

// widened returns the folder that dir has in common with those seen, if a person would take it.
func (f *folders) widened(dir folder) folder {
	for n := len(dir.segments) - 1; n >= 0; n-- {
		parent, branches, files := dir.cut(n), 0, 0
		for _, other := range append(slices.Clip(f.list), dir) {
			if other.shared(dir) == n || other.covers(dir) {
				if branches++; len(other.segments) == n+1 && extension().MatchString(other.segments[n]) {
					files++
				}
			}
		}
		if !f.isVast(parent) && branches >= 2 && (!f.isShared(parent) || branches >= 4 || files >= 2) {
			return parent
		}
	}
	return dir
}

// insert adds dir in place of the folders below it.
func (f *folders) insert(dir folder) {
	for _, other := range f.list {
		if dir.covers(other) {
			dir.n += other.n
		}
	}
	f.list = append(slices.DeleteFunc(f.list, dir.covers), dir)
}

// withoutID ends an API's path before an id, unless many calls went on below the same one.
func (f *folders) withoutID(dir folder) folder {
	cut := dir.cutAt(idSegment().MatchString)
	if !f.web || f.isVast(cut) || dir.n >= 8 && len(cut.segments) < len(dir.segments)-1 {
		return dir
	}
	return cut
}

func (f *folders) rule() Rule {
	if f.tooMany {
		return Rule{Why: "the paths lie in too many unrelated folders"}
	}
	var names []string
	n := 0
	for _, dir := range f.list {
		names, n = append(names, f.withoutID(dir).String()), n+dir.n
	}
	slices.Sort(names)
	why := "the common folder of %s"
	switch names = slices.Compact(names); {
	case f.web:
		why = "what %s start with, short of ids"
	case len(names) > 1:
		why = "where %s lie; a common folder would be too wide"
	case slices.Contains(names, "."):
		why = "any relative path: %s share no folder"
	}
	rule := Rule{Limits: []Limit{limit("path_under", names, why, wording.Count(n, "path"))}}
	if !f.web {
		rule.Limits = append(rule.Limits, f.secrets.limits()...)
	}
	return rule
}

var secretNames = []string{".env", ".env.*", ".git", ".ssh", ".aws", ".netrc", "*.pem", "*.key"}

// unseenSecrets are the usual names of secrets that no value has touched.
type unseenSecrets struct {
	globs   []string
	started bool
}

func (u *unseenSecrets) see(j judge, value jsontext.Value) {
	u.seeWith(func(globs []string) bool { return j.passes("path_not_match", globs, value) })
}

func (u *unseenSecrets) seeWith(passes func(globs []string) bool) {
	if !u.started {
		u.globs, u.started = slices.Clone(secretNames), true
	}
	if len(u.globs) > 0 && !passes(u.globs) {
		u.globs = slices.DeleteFunc(u.globs, func(glob string) bool { return !passes([]string{glob}) })
	}
}

func (u *unseenSecrets) limits() []Limit {
	if len(u.globs) == 0 {
		return nil
	}
	why := "usual secrets, which no call touched"
	if touched := slices.DeleteFunc(slices.Clone(secretNames), func(glob string) bool { return slices.Contains(u.globs, glob) }); len(touched) > 0 {
		why = "usual secrets, but NOT " + strings.Join(touched, " or ") + ", which calls touched"
	}
	return []Limit{limit("path_not_match", u.globs, "%s", why)}
}
