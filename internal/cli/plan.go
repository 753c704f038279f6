package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
	"github.com/mandat/mandat/internal/wire/yamlfile"
	"github.com/mandat/mandat/sdk"
)

// answersTimeout bounds the look at answers that have been given.
const answersTimeout = 10 * time.Second

type planFile struct {
	Version int `yaml:"version"`
	Calls   []struct {
		Tool string          `yaml:"tool"`
		Args yamlfile.Object `yaml:"args"`
	} `yaml:"calls"`
}

func (a *app) planCommand() *cobra.Command {
	var path string
	var wait time.Duration
	cmd := &cobra.Command{
		Use:     "request --plan FILE",
		Short:   "As an agent, ask for a list of calls to be reviewed together",
		Long:    "Ask for a list of calls to be reviewed together. The file is YAML or JSON:\n\n  calls:\n    - {tool: pay/transfer, args: {to: acct-1, amount: 250}}",
		Example: "  mandat approvals request --as payer.json --plan payroll.yaml --wait 10m",
		Args:    exactly(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.requestPlan(cmd.Context(), path, wait) },
	}
	cmd.Flags().StringVar(&path, "plan", "", "the calls, in `FILE`")
	cmd.Flags().Var((*span)(&wait), "wait", "wait this long for every call's answer")
	require(cmd, "plan")
	return cmd
}

func (a *app) requestPlan(ctx context.Context, path string, wait time.Duration) error {
	data, err := a.readFile(ctx, path, maxTextFile)
	if err != nil {
		return err
	}
	var file planFile
	if err := cmp.Or(yamlfile.Decode(data, &file), yamlfile.CheckVersion(file.Version)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	calls := make([]sdk.PlannedCall, len(file.Calls))
	for i, call := range file.Calls {
		calls[i] = sdk.PlannedCall{Tool: call.Tool, Args: call.Args}
	}
	if wait <= 0 && a.asWorkload() {
		return usagef("a workload's request ends with this command").withHint(workloadHint)
	}
	holder, err := a.holder(ctx)
	if err != nil {
		return err
	}
	defer holder.release(ctx)
	id, err := holder.RequestPlan(ctx, calls)
	if err == nil {
		err = holder.keep()
	}
	if err != nil {
		return err
	}
	if wait > 0 {
		return a.reportAnswer(ctx, holder.Agent, id, wait)
	}
	return a.report(planStatus{ID: id, State: api.Pending}, func() {
		a.printf("asked for %s as %s\nan approver answers at %s or with: mandat approvals approve %s\n",
			wording.Count(len(calls), "call"), id, api.ApprovalURL(holder.Issuer(), id), id)
	})
}

type planStatus struct {
	ID    string            `json:"id"`
	State api.ApprovalState `json:"state"`
	Calls []api.CallStatus  `json:"calls,omitempty"`
	*problem
}

func (a *app) awaitCommand() *cobra.Command {
	wait := time.Hour
	cmd := &cobra.Command{
		Use:   "wait ID",
		Short: "As an agent, wait for the answer to a request or a plan",
		Args:  exactly("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.asWorkload() {
				return usagef("a workload's request ends with the command that made it").withHint(workloadHint)
			}
			agent, _, err := a.agent()
			if err != nil {
				return err
			}
			return a.reportAnswer(cmd.Context(), agent, args[0], wait)
		},
	}
	cmd.Flags().Var((*span)(&wait), "for", "give up after this long")
	return cmd
}

// reportAnswer waits, and prints each call's answer. Anything but a yes to all is a refusal.
func (a *app) reportAnswer(ctx context.Context, agent *sdk.Agent, id string, wait time.Duration) error {
	refusal := a.await(ctx, agent, id, wait)
	status := planStatus{ID: id, State: api.Approved}
	if refusal != nil {
		if status.problem = explain(refusal); status.Reason != api.ReasonPolicy {
			return refusal
		}
	}
	ctx, cancel := context.WithTimeout(ctx, answersTimeout)
	defer cancel()
	answers, _ := agent.AwaitPlan(ctx, id) // without them, as from an older authority, the verdict still stands
	rows := [][]string{{"CALL", "ID", "TOOL", "ANSWER", "NOTE"}}
	for i, answer := range answers {
		call := api.CallStatus{ID: answer.ID, Tool: answer.Tool, State: api.ApprovalState(answer.State), Note: answer.Note}
		if status.Calls = append(status.Calls, call); !call.Allowed() && status.State != api.Denied {
			status.State = call.State
		}
		rows = append(rows, []string{strconv.Itoa(i + 1), call.ID, call.Tool, answer.State, call.Note})
	}
	if refusal != nil && status.State == api.Approved {
		return refusal
	}
	return cmp.Or(a.report(status, func() {
		if len(answers) > 1 {
			a.table(rows)
		}
		if refusal == nil {
			a.printf("%s is approved\n", id)
		}
	}), refusal)
}

// await returns nil once a request is approved. No answer in time is a no.
func (a *app) await(ctx context.Context, agent *sdk.Agent, id string, wait time.Duration) error {
	url := api.ApprovalURL(agent.Issuer(), id)
	a.notef("waiting for: mandat approvals approve %s\nor for an answer at %s\n", id, url)
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err := agent.AwaitApproval(ctx, id)
	if errors.Is(err, context.DeadlineExceeded) {
		p := refusef("nobody answered within %v", wait).withHint("the request stays open until it expires")
		if api.PlanID.Matches(id) {
			p.Message = fmt.Sprintf("not every call was answered within %v", wait)
		}
		p.Reason, p.Approval, p.URL = api.ReasonApproval, id, url
		return p
	}
	return err
}
