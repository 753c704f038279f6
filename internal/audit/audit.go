// Package audit checks an export or a receipt with nothing but the file.
//
// It trusts the log's key for which entries there are, and for nothing else:
// agents' signatures, what approvers' passkeys signed, and that each hop narrowed
// a live parent, are checked anew.
package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/event"
)

// maxProblems bounds a report.
const maxProblems = 20

// Options say what else a file is held to.
type Options struct {
	// Key, unless zero, must be the log's.
	Key did.DID
	// Earlier, if set, is a checkpoint that the file must extend. Its key must be
	// the log's too, unless Key names the one that replaced it.
	Earlier *Checkpoint
	// Approval, if set, is a request, a plan or a standing approval whose answers to list.
	Approval string
}

// Report says what a file holds. It is sound only if there are no Problems.
type Report struct {
	Key    string `json:"key,omitzero"`
	Pinned bool   `json:"pinned"`
	Size   int64  `json:"size"`
	Root   string `json:"root,omitzero"`
	// Receipt is the one entry that a receipt proves.
	Receipt *event.Entry `json:"receipt,omitzero"`

	Signatures int64 `json:"signatures"` // of agents and operators
	Hops       int64 `json:"hops"`       // that were checked against their parent or ceiling
	Decisions  int64 `json:"decisions"`
	// Unsigned decisions have no proof, and Unchained ones a delegation that is
	// not in the file. Both rest on their verifier's word.
	Unsigned  int64 `json:"unsigned"`
	Unchained int64 `json:"unchained"`
	// Bearer counts the unsigned decisions whose caller held no key.
	Bearer int64 `json:"bearer,omitzero"`
	// Repeated counts the allowed calls and delegations whose proof another has:
	// a replay got through, or an entry was copied or made up.
	Repeated int64 `json:"repeated"`
	Removed  int64 `json:"removed"`

	Approvers []Approver `json:"approvers,omitempty"`
	// Released counts the calls that ran on an approval, and ReleasedSigned those for which every approver signed with a passkey.
	Released       int64 `json:"released,omitzero"`
	ReleasedSigned int64 `json:"released_signed,omitzero"`
	// Answers are a receipt's, or those that Options.Approval asks for.
	Answers []Answer `json:"answers,omitempty"`

	Problems []Problem `json:"problems"`
	// MoreProblems counts those that are not listed.
	MoreProblems int64 `json:"more_problems,omitzero"`
}

// Problem is something wrong at a line of the file, or with all of it if that is zero.
type Problem struct {
	Line    int64  `json:"line,omitzero"`
	Message string `json:"message"`
}

func (p Problem) Error() string {
	if p.Line == 0 {
		return p.Message
	}
	return fmt.Sprintf("line %d: %s", p.Line, p.Message)
}

func problem(line int64, format string, args ...any) error {
	return Problem{line, fmt.Sprintf(format, args...)}
}

// Verify checks an export or a receipt. An error means that it could not.
func Verify(ctx context.Context, file io.Reader, options Options) (Report, error) {
	c := &checker{options: options, chains: newChains(), approvers: approvers{}}
	defer c.chains.close()
	err := c.run(ctx, newReader(file))
	c.report.Repeated, c.report.Approvers = c.uses.settle(), c.approvers.sorted()
	// A broken file ends the check, since all that follows would fail too.
	if broken, ok := errors.AsType[Problem](err); ok {
		c.report.Problems, err = append([]Problem{broken}, c.report.Problems...), nil
	}
	return c.report, err
}

type checker struct {
	options   Options
	report    Report
	tree      frontier
	chains    *chains
	removals  removals
	uses      uses
	approvers approvers
	visit     Visitor // if set, it takes the place of all checks of what entries say
	ended     bool    // the checkpoint has been read
}

// parsed is a line, with all that can be checked of it alone.
type parsed struct {
	event.Line
	number     int64
	leaf       tlog.Hash
	event      event.Event
	broken     error
	signatures int64
	statement  *event.Statement // that a passkey signed
	forged     error
}

func (c *checker) run(ctx context.Context, file *reader) error {
	for ctx.Err() == nil {
		lines, err := file.next()
		for _, line := range parseAll(lines, c.visit == nil) {
			if err := c.take(&line); err != nil {
				return err
			}
		}
		switch {
		case err != nil:
			return err
		case len(lines) > 0:
		case file.number == 0:
			return problem(0, "the file is empty")
		case !c.ended:
			return problem(file.number, "the file ends here, without a checkpoint")
		default:
			return nil
		}
	}
	return ctx.Err()
}

// parseAll uses every core, since signatures are most of the work.
func parseAll(lines []rawLine, withSignatures bool) []parsed {
	all, workers := make([]parsed, len(lines)), runtime.GOMAXPROCS(0)
	var working sync.WaitGroup
	for worker := range workers {
		working.Go(func() {
			for i := worker; i < len(lines); i += workers {
				all[i].number = lines[i].number
				all[i].broken = all[i].parse(lines[i].text, withSignatures)
			}
		})
	}
	working.Wait()
	return all
}

func (p *parsed) parse(text []byte, withSignatures bool) (err error) {
	if p.Line, err = parseLine(text); err != nil || p.Index == nil {
		return err
	}
	if p.leaf, err = parseHash(p.Hash); err != nil || p.Entry == nil {
		return err
	}
	if LeafHash(p.Entry) != p.leaf {
		return fmt.Errorf("entry %d does not match its hash: it was changed", *p.Index)
	}
	if json.Unmarshal(p.Entry, &p.event) != nil || p.event.Version != event.Version {
		return fmt.Errorf("entry %d is not an event of version %d: a later mandat may read it", *p.Index, event.Version)
	}
	if kinds(&p.event) > 1 { // each check would look at a different one
		return fmt.Errorf("entry %d is several events in one", *p.Index)
	}
	if !withSignatures {
		return nil
	}
	if p.signatures, p.forged = checkSignatures(&p.event); p.forged == nil {
		p.statement, p.forged = openStatement(&p.event)
	}
	return nil
}

func kinds(e *event.Event) (count int) {
	for _, member := range reflect.ValueOf(e).Elem().Fields() {
		if member.Kind() == reflect.Pointer && !member.IsNil() {
			count++
		}
	}
	return count
}

// take checks a line against those before it.
func (c *checker) take(p *parsed) error {
	switch {
	case p.broken != nil:
		return problem(p.number, "%v", p.broken)
	case c.ended:
		return problem(p.number, "a line follows the checkpoint")
	case p.Checkpoint != "" && p.Index != nil:
		return c.takeReceipt(p)
	case p.Checkpoint != "":
		return c.takeCheckpoint(p)
	case *p.Index != c.tree.size:
		return problem(p.number, "entry %d stands where entry %d should: lines were dropped, added or moved", *p.Index, c.tree.size)
	}
	c.tree.add(p.leaf)
	root := c.tree.root()
	if root.String() != p.Tree {
		return problem(p.number, "entry %d does not match its tree: this line or the one before was changed, "+
			"or lines were dropped, added or moved here", *p.Index)
	}
	if earlier := c.options.Earlier; earlier != nil && earlier.N == c.tree.size && earlier.Hash != root {
		return problem(p.number, "the entries up to here are not those of the earlier checkpoint: history was rewritten")
	}
	if p.Entry == nil {
		c.report.Removed++
		c.removals.miss(*p.Index, p.number)
	} else if p.event.Removal != nil {
		c.removals.excuse(p.event.Removal.Ranges)
	}
	switch {
	case c.visit != nil:
		return c.visit(tlog.Tree{N: c.tree.size, Hash: root}, &p.event)
	case p.Entry == nil:
		return nil
	}
	c.count(p)
	finding, err := c.chains.take(&p.event, &c.report)
	if c.note(p, finding); err == nil {
		finding, err = c.takeApprovals(p)
		c.note(p, finding)
	}
	return err
}

func (c *checker) count(p *parsed) {
	c.report.Signatures += p.signatures
	c.note(p, p.forged)
	c.uses.add(&p.event)
	if d := p.event.Decision; d != nil {
		if c.report.Decisions++; d.Proof == "" {
			c.report.Unsigned++
		}
		if d.Bearer {
			c.report.Bearer++
		}
	}
}

// note reports what is wrong with an entry that is truly in the log.
func (c *checker) note(p *parsed, finding error) {
	switch {
	case finding == nil:
	case len(c.report.Problems) < maxProblems:
		c.report.Problems = append(c.report.Problems, Problem{p.number, fmt.Sprintf("entry %d: %v", *p.Index, finding)})
	default:
		c.report.MoreProblems++
	}
}

func (c *checker) open(p *parsed) (Checkpoint, error) {
	c.ended = true
	signed, err := OpenCheckpoint(p.Checkpoint)
	if err != nil {
		return signed, problem(p.number, "%v", err)
	}
	c.report.Key, c.report.Size, c.report.Root = signed.Key.String(), signed.N, signed.Hash.String()
	pinned, earlier := c.options.Key, c.options.Earlier
	switch {
	case !pinned.IsZero() && signed.Key != pinned:
		return signed, problem(p.number, "the checkpoint is signed by %s, not by the pinned key", signed.Key)
	case pinned.IsZero() && earlier != nil && signed.Key != earlier.Key:
		return signed, problem(p.number, "the checkpoint is signed by %s, and the earlier one by %s: "+
			"if you know that the key was replaced, pin the new one", signed.Key, earlier.Key)
	case earlier != nil && signed.N < earlier.N:
		return signed, problem(p.number, "the log has %d entries, and had %d at the earlier checkpoint", signed.N, earlier.N)
	}
	c.report.Pinned = !pinned.IsZero() || earlier != nil
	return signed, nil
}

func (c *checker) takeCheckpoint(p *parsed) error {
	signed, err := c.open(p)
	switch {
	case err != nil:
		return err
	case signed.N != c.tree.size:
		return problem(p.number, "the checkpoint covers %d entries, and %d come before it: lines were dropped, added or moved", signed.N, c.tree.size)
	case signed.Hash != c.tree.root():
		return problem(p.number, "the entries are not those that the checkpoint signs: the last was changed, or an earlier one and every tree after it")
	}
	if index, line, found := c.removals.unexcused(); found {
		return problem(line, "entry %d has lost its body, and no removal in the log accounts for that", index)
	}
	return nil
}

func (c *checker) takeReceipt(p *parsed) error {
	if c.tree.size > 0 {
		return problem(p.number, "a receipt stands inside an export")
	} else if c.visit != nil {
		return problem(0, "it is a receipt, and not a whole export")
	}
	signed, err := c.open(p)
	if err != nil {
		return err
	}
	if earlier := c.options.Earlier; earlier != nil && earlier.Tree != signed.Tree {
		return problem(0, "the receipt has another checkpoint than the earlier one, and only an export can show that they agree")
	}
	path := make(tlog.RecordProof, len(p.Inclusion))
	for i, text := range p.Inclusion {
		if path[i], err = parseHash(text); err != nil {
			return problem(p.number, "%v", err)
		}
	}
	if tlog.CheckRecord(path, signed.N, signed.Hash, *p.Index, p.leaf) != nil {
		return problem(p.number, "the inclusion proof does not lead from entry %d to the checkpoint", *p.Index)
	}
	c.count(p)
	c.takeLoneAnswer(p)
	c.report.Receipt = &event.Entry{Index: *p.Index, Topic: p.event.Topic(), Event: p.event.WithoutProofs()}
	return nil
}
