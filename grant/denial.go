package grant

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
)

// by names the key that refused a value, unless one further in already has.
func (e *Error) by(keyword string) *Error {
	if e == nil || e.Keyword != "" {
		return e
	}
	e.Keyword = keyword
	return e.under(keyword)
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// under puts the grant's keys in front of e's Rule. It passes nil through.
func (e *Error) under(keys ...string) *Error {
	if e != nil {
		for _, key := range slices.Backward(keys) {
			e.Rule = "/" + pointerEscapes.Replace(key) + e.Rule
		}
	}
	return e
}

// orSays adds what another case says of the same argument.
func (e *Error) orSays(other string) {
	if e.says != "" && other != "" && !strings.Contains(e.says, other) && len(e.says)+len(other) <= maxRuleBytes {
		e.says += ", or " + other
	}
}

var secretName = lazy.Regexp(`(?i)pass(word|wd|phrase|code)|secret|token|credential|authorization|cookie|(api|access|private)[-_]?key`)

// deniedArgument words a refusal of a call to the tool under key. What was sent
// goes into the hint alone, which is for the sender.
func deniedArgument(key string, err *Error) error {
	if err == nil {
		return nil
	}
	subject := "the arguments "
	if err.Argument = err.Field; err.Field != "" {
		subject = "argument " + quote(err.Field) + " "
	}
	if secretName().MatchString(err.Argument) {
		err.sent = ""
	}
	err.Message, err.Hint = subject+err.Message, err.fullHint("the grant")
	return err.under("tools", key).as(ErrDenied, "argument")
}

func (e *Error) fullHint(whose string) string {
	parts := []string{e.sent, e.Hint}
	if e.says != "" {
		parts = append(parts, whose+" says "+e.says)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// shown tells the sender which value the keyword refused, and no more of it than
// the keyword looks at.
func (v value) shown(keyword string) string {
	switch {
	case keyword == "max_length":
		if length, err := v.length(); err == nil {
			return fmt.Sprintf("its length is %d", length)
		}
		return ""
	case keyword == "command" || v.rule.has("command") || v.kind() > stringKind:
		return ""
	case v.kind() < stringKind:
		return "it is " + shorten(string(v.json))
	}
	text := unquote(v.json)
	if u, err := url.Parse(text); err == nil && u.Host != "" && u.Scheme != "" {
		text = u.Scheme + "://" + u.Host + u.EscapedPath() // user info and the query can hold secrets
	} else if (keyword == "url_under" || strings.Contains(text, "://")) && strings.ContainsAny(text, "@?#") {
		return ""
	}
	return "it is " + quote(text)
}

func (l limit) String() string {
	if l.shape == single {
		return l.name + ": " + printable(l.operands[0].json)
	}
	return l.listing(l.operands)
}

// listing writes whole operands while there is room, and counts the rest.
func (l limit) listing(operands []operand) string {
	var text strings.Builder
	for i, o := range operands {
		if text.Len() > maxRuleBytes {
			return fmt.Sprintf("%s: [%s] and %d more", l.name, text.String(), len(operands)-i)
		}
		if i > 0 {
			text.WriteByte(',')
		}
		text.WriteString(printable(o.json))
	}
	return l.name + ": [" + text.String() + "]"
}
