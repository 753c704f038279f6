package draft

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
)

// A seenValue sums up the values at one site, type by type.
type seenValue struct {
	site
	n, nulls int
	calls    lines

	texts    seenTexts
	numbers  seenNumbers
	booleans tally
	lists    int
	items    *seenValue
	objects  seenObject
	tooDeep  bool
}

func (v *seenValue) add(l *learner, value jsontext.Value) {
	v.n++
	v.calls.add(l.at)
	switch kind := value.Kind(); {
	case kind == 'n':
		v.nulls++
	case kind == '"':
		v.texts.add(l, v.site, value)
	case kind == '0':
		v.numbers.add(l, value)
	case kind == 't' || kind == 'f':
		v.booleans.add(l, value)
	case v.depth >= maxDepth:
		v.tooDeep = true
	case kind == '{':
		v.objects.add(l, v.site, value)
	default:
		v.addList(l, value)
	}
}

func (v *seenValue) addList(l *learner, list jsontext.Value) {
	if v.lists++; v.items == nil {
		l.take(memberBytes) // maxDepth bounds what is taken in vain
		v.items = &seenValue{site: v.site}
		v.items.depth, v.items.inList = v.depth+1, true
	}
	for _, item := range children(list) {
		v.items.add(l, item)
	}
}

// rule chooses the limits. pays says that the value stands beside an amount.
func (v *seenValue) rule(l *learner, pays bool) Rule {
	forms := v.forms(l, pays)
	for i := range forms {
		forms[i].Nullable = v.nulls > 0
	}
	switch {
	case v.tooDeep:
		return Rule{Open: Nested, Why: "too deep to follow"}
	case len(forms) == 1:
		return forms[0]
	case len(forms) == 0 && v.kind.isRisky():
		return Rule{Nullable: true, Limits: []Limit{limit("one_of", []string{}, "only null was seen")}}
	case len(forms) == 0:
		return Rule{Why: "only null was seen"}
	}
	mixed := Rule{Why: "takes several forms", Open: v.risk()}
	for _, form := range forms {
		form.visit("", func(_ string, r Rule) { mixed.Open = cmp.Or(mixed.Open, r.Open, r.guards()) })
	}
	if mixed.Open != Unknown && !slices.ContainsFunc(forms, func(r Rule) bool { return !r.isLimited() }) {
		mixed.forms = forms
	}
	return mixed
}

// forms returns a rule for each form that the values took.
func (v *seenValue) forms(l *learner, pays bool) (forms []Rule) {
	if v.texts.n > 0 {
		forms = v.texts.forms(l, v.site, pays)
	}
	if v.numbers.n > 0 {
		forms = append(forms, v.numbers.rule(l, v.site, pays))
	}
	if v.booleans.n > 0 {
		forms = append(forms, v.switchRule())
	}
	if v.lists > 0 {
		forms = append(forms, v.listRule(l, pays))
	}
	if v.objects.n > 0 {
		fields := v.objects.object(l)
		forms = append(forms, Rule{Fields: &fields})
	}
	return forms
}

// risk is the kind to flag if the value gets no limit.
func (s site) risk() Kind {
	if s.kind.isRisky() {
		return s.kind
	}
	return Unknown
}

var guarded = map[string]Kind{"path_under": Path, "url_under": URL, "email_domain": Mail, "command": Shell}

// guards returns the kind of value that r's keywords are for.
func (r Rule) guards() (kind Kind) {
	for _, l := range r.Limits {
		kind = cmp.Or(kind, guarded[l.Keyword])
	}
	return kind
}

var safetySwitch = lazy.Regexp(`(?i)force|recurs|overwrite|dry.?run|danger|unsafe|insecure|sudo|admin|permanent|public|private`)

func (v *seenValue) switchRule() Rule {
	if len(v.booleans.counts) == 1 && (v.booleans.n >= 20 || safetySwitch().MatchString(v.name)) {
		return Rule{Limits: []Limit{v.booleans.limit()}}
	}
	return Rule{Why: "a switch"}
}

func (v *seenValue) listRule(l *learner, pays bool) Rule {
	switch {
	case v.items.n == 0 && v.kind.isRisky():
		return Rule{Limits: []Limit{limit("max_length", 0, "only empty lists were seen")}}
	case v.items.n == 0:
		return Rule{Why: "only empty lists were seen"}
	case v.kind == Shell && !strings.HasSuffix(v.name, "s"):
		return Rule{Open: Code, Why: "a command as a list of words"}
	}
	each := v.items.rule(l, pays)
	if !each.isLimited() {
		return Rule{Open: each.Open, Why: "a list: " + each.Why}
	}
	return Rule{Each: &each}
}
