package grant

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/strictjson"
)

func readGlob(n node) (string, *Error) {
	if err := n.expect(stringKind); err != nil {
		return "", err
	}
	if n.text == "" || strings.ContainsAny(n.text, `/\`) {
		return "", problem("%s can never match one segment of a path", quote(n.text)).
			hint(`write a name or glob with no slash, such as .git or "*.pem"; it applies at every level`)
	}
	glob := strings.ReplaceAll(foldName(n.text), "[!", "[^")
	if _, err := path.Match(glob, ""); err != nil || strings.ContainsAny(glob, "{}") {
		return "", problem("%s is not a glob", quote(n.text)).hint("use *, ? and [a-z], and list alternatives one by one")
	}
	return glob, nil
}

// foldName joins the spellings that some file system takes for one name.
func foldName(name string) string {
	if isPrintableASCII(name) {
		return strings.ToLower(name)
	}
	visible := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	return ligatures.Replace(strictjson.Fold(norm.NFC.String(visible)))
}

// ligatures are the letters that full case folding turns into several of ASCII.
var ligatures = strings.NewReplacer("ß", "ss", "ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl", "ﬅ", "st", "ﬆ", "st")

// checkUnmatched is path_not_match. A neighbouring keyword only ever adds to
// what it looks at, so a child cannot weaken it by adding one.
func checkUnmatched(globs []operand, v value) *Error {
	text, err := v.text()
	if err != nil {
		return err
	}
	// What passes under a relative folder is never resolved.
	isPath := v.rule.has("path_under") && !isUnderRelative(v.rule.operands("path_under"), text)
	if err := v.checkSegments(globs, text, isPath); err != nil || !v.rule.has("command") {
		return err
	}
	commands, err := v.commands()
	if err != nil {
		return err
	}
	var words []string
	for _, c := range commands {
		words = append(words, c.Words...)
	}
	for _, word := range words {
		// A path can be part of a word: --file=x, HEAD:x, @x, -fx.
		parts := append(strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune("=:,@", r) }), word)
		if len(word) > 2 && word[0] == '-' {
			parts = append(parts, word[2:])
		}
		for _, part := range asSet(parts) {
			if err := v.checkSegments(globs, part, false); err != nil {
				err.sent = "it has the word " + quote(part)
				return err
			}
		}
	}
	return nil
}

var windowsShortName = lazy.Regexp(`~\d+(\.[^./\\]{0,3})?([/\\]|$)`)

// checkSegments looks at text as spelled and, if it is known to be a path, at where it leads.
func (v value) checkSegments(globs []operand, text string, isPath bool) *Error {
	if len(text) > maxPathBytes || strings.ContainsRune(text, 0) {
		return problem("has a NUL, or is longer than %d bytes", maxPathBytes)
	}
	var places []string
	if isPath || isAbsolute(text) {
		var err *Error
		if places, err = v.follow(text); err != nil {
			return err
		}
	}
	if !isAbsolute(text) { // a parent without path_under judges it as spelled, and so must its child
		places = append(places, text)
	}
	for _, place := range places {
		if (hasDrive(place) || strings.Contains(place, `\`)) && windowsShortName().MatchString(place) {
			return problem("has a Windows short name, which could stand for any name").hint("send the long name")
		}
		if place != text {
			names := strings.ReplaceAll(place, "/../", "/") // a resolver's detour is no name, whatever ".*" matches
			if err := v.work.checkNames(globs, names, "leads to an excluded name"); err != nil {
				return err
			}
		}
	}
	once := unescape(text)
	twice := unescape(once) // a proxy and a server may each decode once
	for _, spelling := range slices.Compact([]string{text, once, twice}) {
		if err := v.work.checkNames(globs, spelling, "has an excluded name"); err != nil {
			return err
		}
	}
	return nil
}

var escapes = lazy.Regexp(`(%[0-9A-Fa-f]{2})+`)

// unescape decodes as lenient readers do, which pass over a stray %.
func unescape(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	return escapes().ReplaceAllStringFunc(text, func(valid string) string {
		decoded, _ := url.PathUnescape(valid)
		return decoded
	})
}

func (w *work) checkNames(globs []operand, text, failure string) *Error {
	glob := w.firstMatch(globs, text)
	if glob == nil {
		return nil
	}
	// The glob names the cause. The name may be a link's target, which the sender has not seen.
	err := problem("%s", failure)
	err.Hint = "a name in it matches " + printable(glob.json)
	return w.explain(err)
}

func (w *work) firstMatch(globs []operand, text string) *operand {
	for segment := range segmentsOf(foldName(text)) {
		if segment == "." {
			continue
		}
		if i := w.match(globs, segment); i >= 0 {
			return &globs[i]
		}
		if isPlainName(segment) {
			continue
		}
		// Windows opens .git for ".git." and ".git::$INDEX_ALLOCATION"; some web servers, for ".git;x".
		for part := range strings.FieldsFuncSeq(segment, func(r rune) bool { return r == ':' || r == ';' }) {
			if part = strings.TrimRight(strings.TrimSpace(part), ". "); part != "" && part != segment {
				if i := w.match(globs, part); i >= 0 {
					return &globs[i]
				}
			}
		}
	}
	return nil
}

// match returns the index of a glob that matches name, or -1. Once the work is
// spent, any glob matches, which denies.
func (w *work) match(globs []operand, name string) int {
	if w.spend(len(globs)) != nil && len(globs) > 0 {
		return 0
	}
	return slices.IndexFunc(globs, func(o operand) bool {
		glob := o.value.(string)
		if glob == "" || differs(glob[0], name[0]) || differs(glob[len(glob)-1], name[len(name)-1]) {
			return false
		}
		steps := len(glob)
		if strings.Contains(glob[:len(glob)-1], "*") { // what follows is tried at each of name's bytes
			steps *= min(len(name), maxSteps/len(glob)+1) // without overflow
		}
		if w.spend(steps) != nil {
			return true
		}
		matched, err := path.Match(glob, name)
		return matched || err != nil
	})
}

// differs compares one end of a glob with that of a name, which settles most pairs.
func differs(glob, name byte) bool {
	return glob != name && glob != '*' && glob != '?' && glob != '[' && glob != ']'
}
