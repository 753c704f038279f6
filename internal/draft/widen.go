package draft

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/journal"
)

const (
	// Each change reads the grant again. Past this many, a fresh draft serves better.
	maxChanges = 2000
	maxCauses  = 100 // of calls that no change can allow
)

var errTooManyChanges = fmt.Errorf("the calls need more than %d changes to the grant: draft a new one instead", maxChanges)

// A Widening is a grant's file, changed to allow more.
type Widening struct {
	// Text is the whole file. Each change has a comment, unless the file is JSON.
	Text []byte
	// Diff is a unified diff that is safe to print. It is empty if nothing changed.
	Diff string
	// Changes has a line for each change. Warnings has one for each exclusion that
	// a change undoes, and for the calls that no change can allow.
	Changes, Warnings []string
}

// Widen returns a grant's file with the smallest change that allows one call,
// and that change as a diff, which is empty if the grant allows the call as it
// is. The error says why no change short of dropping a limit would do.
func Widen(grantText []byte, call journal.Call) (widened []byte, diff string, err error) {
	if call.Omitted != "" {
		return nil, "", errors.New("the journal did not keep the call's arguments")
	}
	w, err := newWidener(grantText, 0)
	if err != nil {
		return nil, "", err
	}
	w.exact = true
	if err := w.allow(call); err != nil {
		return nil, "", err
	}
	result, err := w.finish()
	if err != nil {
		return nil, "", err
	}
	if err := w.grant.Allows(call.GrantCall()); err != nil {
		return nil, "", fmt.Errorf("no limit that a draft can write allows it: %w", err)
	}
	return result.Text, result.Diff, nil
}

// WidenFor widens a grant as far as the calls need. Denied calls count, since
// they are the reason to widen. A call that states no tier counts as in [FromCalls].
func WidenFor(grantText []byte, calls iter.Seq2[journal.Call, error], unstated grant.Tier) (Widening, error) {
	w, err := newWidener(grantText, unstated)
	if err != nil {
		return Widening{}, err
	}
	for call, err := range calls {
		if err != nil {
			return Widening{}, err
		}
		if err := w.allow(call); errors.Is(err, errTooManyChanges) || errors.Is(err, errTooManyTools) {
			return Widening{}, err
		} else if err != nil {
			cause := err.Error()
			if w.refused[cause] == nil && len(w.refused) >= maxCauses {
				cause = "of still other causes"
			}
			entry(w.refused, cause).add(placeOf(call))
		}
	}
	return w.finish()
}

// AddTools adds to a grant those tools of a draft on which it is silent.
func AddTools(grantText []byte, d Draft) (Widening, error) {
	w, err := newWidener(grantText, 0)
	if err != nil {
		return Widening{}, err
	}
	w.adopt(d)
	return w.finish()
}

// A revision is all that a failed attempt must put back.
type revision struct {
	editor
	grant   grant.Grant
	judged  string // the text that grant was read from
	changes []change
}

type widener struct {
	revision
	original string
	crlf     bool
	// exact takes a call's own number or URL, and no rounder one.
	exact bool
	// fresh learns the tools on which the grant is silent.
	fresh    *learner
	firsts   map[string]journal.Call // of each such tool, without its arguments
	call     journal.Call
	attempts int
	refused  map[string]*lines // by cause
}

func newWidener(grantText []byte, unstated grant.Tier) (*widener, error) {
	g, err := Ceiling(grantText)
	if err != nil {
		return nil, err
	}
	w, err := editing(grantText)
	if err != nil {
		return nil, err
	}
	w.fresh, w.refused = newLearner(unstated), map[string]*lines{}
	w.grant, w.judged, w.fresh.tight, w.firsts = g, w.original, true, map[string]journal.Call{}
	return w, nil
}

// editing returns a widener that can only edit, for a file that need not be a lead's grant.
func editing(grantText []byte) (*widener, error) {
	text, err := textfile.Decode(grantText)
	if err != nil {
		return nil, err
	}
	w := &widener{original: string(text), crlf: bytes.Contains(grantText, []byte("\r\n"))}
	w.document, err = parseDocument(w.original)
	return w, err
}

// allow changes the grant until it allows the call, or else leaves it as it was.
func (w *widener) allow(call journal.Call) error {
	if _, held := w.grant.Entry(call.Tool); !held && call.Tool != "" {
		if cause := w.fresh.obstacle(call); cause != "" {
			return errors.New(cause)
		}
		if _, seen := w.firsts[call.Tool]; !seen {
			w.firsts[call.Tool] = journal.Call{Line: call.Line, File: call.File, Verdict: call.Verdict}
		}
		call.Verdict = "" // the grant that asked for a yes is another
		return w.fresh.add(call)
	}
	before := w.revision
	w.call = call
	err := w.mendAll()
	if err != nil {
		w.revision = before
	}
	return err
}

func (w *widener) mendAll() error {
	call := w.call.GrantCall()
	call.Tier = tierOf(w.call, w.fresh.unstated)
	for pinned := -1; ; {
		err := w.grant.Allows(call)
		if err == nil {
			w.reach(call.Tool)
			return w.reread()
		}
		if pinned >= 0 {
			err = cmp.Or(w.caseDenial(pinned, call), err)
		}
		denial, ok := errors.AsType[*grant.Error](err)
		if !ok {
			return err
		}
		before, cause := w.text, denial.Message
		if looksSecret(cause) { // it names the argument
			cause = "an argument is refused"
		}
		switch denial.Field {
		case "scope":
			w.addScopes(call.Scope)
		case "tier":
			w.raiseTier(call.Tier, w.call.Tier == 0 && w.fresh.unstated == 0)
		default:
			pinned = w.mendTool(denial, pinned)
		}
		if w.err == nil && w.text == before {
			return fmt.Errorf("%s, and no change short of dropping a limit allows that", cause)
		}
		if w.attempts++; w.attempts > maxChanges {
			return errTooManyChanges
		}
		if err := w.reread(); err != nil {
			return fmt.Errorf("%s, and the change that would allow that is not valid", cause)
		}
	}
}

// reread judges the text again, if it has changed.
func (w *widener) reread() error {
	if w.err == nil && w.text != w.judged {
		w.grant, w.err = Ceiling([]byte(w.text))
		w.judged = w.text
	}
	return w.err
}

func (w *widener) addScopes(scopes []string) {
	for _, scope := range scopes {
		if !slices.Contains(w.grant.Scope(), scope) && canName("scope", scope) {
			w.addItem(keyPath{"scope"}, encode(scope))
		}
	}
}

func (w *widener) raiseTier(tier grant.Tier, unstated bool) {
	if tier <= w.grant.Tier() {
		return
	}
	what := fmt.Sprintf("was %s, for every tool", w.grant.Tier())
	if unstated {
		what += "; a call that states no tier counts as critical"
	}
	w.set(keyPath{"tier"}, encode(tier))
	w.note(change{path: keyPath{"tier"}, what: what})
}

// reach adds a tool's verifier to a stated audience. Only the authority knows whom a URL stands for.
func (w *widener) reach(tool string) {
	verifier, _, isTool := strings.Cut(tool, "/")
	path := keyPath{"audience"}
	reaches := func(audience jsontext.Value) bool {
		return unquote(audience) == verifier || bytes.Contains(audience, []byte("://"))
	}
	if isTool && w.find(path) != nil && !slices.ContainsFunc(w.operands(path), reaches) {
		w.addItem(path, encode(verifier))
	}
}

// adopt adds the tools of d that the grant lacks, and what they need.
func (w *widener) adopt(d Draft) {
	var entries writer
	for _, tool := range d.Tools {
		if _, held := w.grant.Entry(tool.ID); held {
			continue
		}
		entries.tool("", tool)
		w.call = w.firsts[tool.ID]
		w.reach(tool.ID)
		what := "a new tool"
		if (Draft{Tools: []Tool{tool}}).Flags() > 0 {
			what += ", with values left " + flag
		}
		w.note(change{path: keyPath{"tools", tool.ID}, what: what})
	}
	if len(entries.text) > 0 {
		w.call = journal.Call{}
		w.spellOutTools()
		w.put(keyPath{"tools"}, string(entries.text))
		w.addScopes(d.Scope)
		w.raiseTier(d.Tier, w.fresh.untiered > 0 && w.fresh.unstated == 0)
	}
}

func (w *widener) finish() (result Widening, err error) {
	fresh := w.fresh.draft()
	w.adopt(fresh)
	w.markChanges()
	if err := w.reread(); err != nil {
		return result, fmt.Errorf("the widened grant is not valid: %w", err)
	}
	for _, c := range w.changes {
		line := strings.Join(c.path, ".") + ": " + c.String()
		if result.Changes = append(result.Changes, line); c.undoes {
			result.Warnings = append(result.Warnings, line)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(w.refused)) {
		result.Warnings = append(result.Warnings, refusal(*w.refused[cause], cause))
	}
	result.Warnings = append(result.Warnings, fresh.Notes...)
	result.Text, err = w.edited()
	result.Diff = Diff(w.original, w.text)
	return result, err
}

// edited returns the text, which it has read back as a grant.
func (w *widener) edited() ([]byte, error) { return w.saved(), w.reread() }

// saved returns the text with the file's own line ends.
func (w *widener) saved() []byte {
	if w.crlf {
		return []byte(strings.ReplaceAll(w.text, "\n", "\r\n"))
	}
	return []byte(w.text)
}
