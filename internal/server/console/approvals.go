package console

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

// previewRunes is how much of the arguments the inbox shows. It has no button
// that approves: that is only where they are shown whole.
const previewRunes = 160

const maxIndentGrowth = 5

// inboxRow is a request, or a plan under the first of its calls.
type inboxRow struct {
	api.Approval
	Calls   int
	Preview string
}

type standingRow struct {
	api.Standing
	Limits wording.Limits
}

func (c *Console) inbox(v *visit) error {
	query := api.ApprovalQuery{Ended: v.field("show") == "all", Before: v.field("after")}
	list, err := c.s.Approvals(v.ctx, v.by, query)
	if err != nil {
		return err
	}
	var rows []inboxRow
	for _, a := range list.Approvals {
		i := slices.IndexFunc(rows, func(row inboxRow) bool { return a.Plan != "" && row.Plan == a.Plan })
		if i < 0 {
			i, rows = len(rows), append(rows, inboxRow{Approval: a})
		}
		if rows[i].Calls++; a.Created.Before(rows[i].Created) {
			rows[i].Approval = a
		}
		rows[i].Preview = terminal.Shorten(string(rows[i].Args), previewRunes)
	}
	standing := make([]standingRow, len(list.Standing))
	for i, st := range list.Standing {
		if standing[i].Standing = st; len(st.Limit) > 0 {
			limit, err := parseTerms(st.Limit)
			if err != nil {
				return err
			}
			entry, _ := limit.Entry(st.Tool)
			standing[i].Limits = wording.LimitsOf(entry)
		}
	}
	return c.show(v, page{Name: "inbox", Title: "Approvals", Section: "approvals", Refresh: usualRefresh}, struct {
		All      bool
		Rows     []inboxRow
		Standing []standingRow
		Pager    pager
	}{query.Ended, rows, standing, newPager(v, list.Next)})
}

// argument is one member of a call's arguments: a string as the tool will read
// it, and anything else as JSON.
type argument struct {
	Name, Value string
	IsString    bool
}

// hides lets tabs pass: they are spelled out too, but too common to warn of.
func (a argument) hides() bool {
	return strings.ContainsFunc(a.Name+a.Value, func(r rune) bool { return r != '\t' && isHidden(r) })
}

func arguments(args []byte) (all []argument, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	d := jsontext.NewDecoder(bytes.NewReader(args))
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return []argument{{Value: string(args)}}, err // as a call that names no tool may have
	}
	for d.PeekKind() != '}' {
		name, err := d.ReadToken()
		if err != nil {
			return nil, err
		}
		next := argument{Name: name.String(), IsString: d.PeekKind() == '"'}
		value, err := d.ReadValue()
		if err == nil && next.IsString {
			value, err = jsontext.AppendUnquote(nil, value)
		} else if err == nil {
			value, err = indented(value)
		}
		if err != nil {
			return nil, err
		}
		next.Value = string(value)
		all = append(all, next)
	}
	return all, nil
}

// indented leaves a value compact if deep nesting would make it many times longer.
func indented(value []byte) ([]byte, error) {
	text, err := jsontext.AppendFormat(nil, value, jsontext.WithIndent("  "))
	if len(text) > maxIndentGrowth*len(value) {
		return value, err
	}
	return text, err
}

// review is a request or a plan, as an approver sees it.
type review struct {
	ID    string
	First api.Approval
	Calls []reviewedCall
	// CanApprove is set if a call still lacks this operator's approval, and
	// CanDeny if one could still be made.
	CanApprove, CanDeny bool
	// Hidden is set if an argument has characters that are spelled out.
	Hidden  bool
	Form    url.Values
	Problem *api.Error
}

type reviewedCall struct {
	api.Approval
	Arguments []argument
}

func (c *Console) approval(v *visit) error { return c.showReview(v, nil) }

func (c *Console) showReview(v *visit, problem *api.Error) error {
	r := review{ID: v.r.PathValue("id"), Form: v.r.PostForm, Problem: problem}
	list, err := c.s.Approvals(v.ctx, v.by, api.ApprovalQuery{ID: r.ID})
	if err != nil {
		return err
	}
	r.First = list.Approvals[0]
	for _, a := range list.Approvals {
		args, err := arguments(a.Args)
		if err != nil {
			return err
		}
		r.Calls = append(r.Calls, reviewedCall{a, args})
		r.CanApprove = r.CanApprove || (a.State == api.Pending && !slices.Contains(a.Approved, v.operator.Name))
		r.CanDeny = r.CanDeny || a.State == api.Pending || a.State == api.Approved
		r.Hidden = r.Hidden || slices.ContainsFunc(args, argument.hides)
	}
	p := page{Name: "approval", Title: "Approval", Section: "approvals", Refresh: usualRefresh}
	if problem != nil {
		p.status, p.Refresh = problem.Status, 0
	}
	return c.show(v, p, r)
}

func (c *Console) answer(v *visit) error {
	answer, err := c.readAnswer(v)
	if err == nil {
		answer.Passkey, err = v.assertion()
	}
	if err == nil {
		_, err = c.s.Answer(v.ctx, v.by, answer)
	}
	if problem, ok := mistake(err); ok {
		return c.showReview(v, problem)
	} else if err != nil {
		return err
	}
	return c.redirect(v, "/approvals/"+answer.ID)
}

func (c *Console) readAnswer(v *visit) (answer api.ApprovalAnswer, err error) {
	answer = api.ApprovalAnswer{ID: v.r.PathValue("id"), Note: strings.TrimSpace(v.field("note"))}
	switch v.field("answer") {
	case "deny":
	case "approve":
		answer.Approve = true
	case "always":
		answer.Approve = true
		answer.Always, err = c.readAlways(v, answer.ID)
	default:
		err = api.InvalidRequest.Errorf("the form has no answer")
	}
	return answer, err
}

func (c *Console) readAlways(v *visit, id string) (*api.Always, error) {
	seconds, _ := strconv.ParseInt(v.field("seconds"), 10, 64) // the supervisor refuses zero
	always := &api.Always{Seconds: seconds}
	if strings.TrimSpace(v.field("limits")) == "" {
		return always, nil
	}
	list, err := c.s.Approvals(v.ctx, v.by, api.ApprovalQuery{ID: id})
	if err == nil {
		always.Limit, err = limitOf(list.Approvals[0].Tool, v.field("limits"))
	}
	return always, err
}

// limitOf makes a grant of one tool from the text of its args.
func limitOf(tool, args string) ([]byte, error) {
	const headLines, indent = 3, "\n      "
	quoted, err := jsontext.AppendQuote(nil, tool)
	if err != nil {
		return nil, err
	}
	args = strings.NewReplacer("\r\n", indent, "\n", indent, "\r", indent).Replace(strings.TrimPrefix(args, "\uFEFF"))
	request, err := grant.Parse(fmt.Appendf(nil, "tools:\n  %s:\n    args:%s%s", quoted, indent, args))
	if e, ok := errors.AsType[*grant.Error](err); ok {
		place := strings.TrimPrefix(e.Field, "tools."+tool+".")
		return nil, api.InvalidRequest.Errorf("the limits, line %d: %s: %s", max(e.Line-headLines, 1), place, e.Message).WithHint("%s", e.Hint)
	} else if err != nil {
		return nil, err
	}
	return request.MarshalJSON()
}

func (c *Console) withdraw(v *visit) error {
	if _, err := c.s.Withdraw(v.ctx, v.by, api.ApprovalRef{ID: v.field("id")}); err != nil {
		return err
	}
	return c.redirect(v, "/approvals")
}
