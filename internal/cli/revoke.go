package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
	"github.com/mandat/mandat/revocation"
)

// maxShownHalts keeps the confirmations on the screen.
const maxShownHalts = 20

// addTarget lets a command take one of an argument, --subject and --all.
func addTarget(cmd *cobra.Command, target *api.Target) {
	cmd.Flags().StringVar(&target.Subject, "subject", "", "everything that acts for the user `SUB`")
	cmd.Flags().BoolVar(&target.All, "all", false, "every agent")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		given := len(args)
		for _, set := range []bool{cmd.Flags().Changed("subject"), target.All} {
			if set {
				given++
			}
		}
		target.Name = strings.Join(args, "")
		if given != 1 || *target == (api.Target{}) {
			return errors.New("name exactly one target: an agent, --subject SUB or --all")
		}
		return nil
	}
}

func (a *app) revokeCommand() *cobra.Command {
	var request api.StopRequest
	cmd := &cobra.Command{
		Use:   "revoke (NAME | DID | DELEGATION | --subject SUB | --all)",
		Short: "Stop an agent and everything below it",
		Long: "Stop an agent and everything below it. Once this succeeds, no verifier admits\n" +
			"another call from those chains. It waits for each verifier to confirm, or for\n" +
			"its lease to end. Without a role you stop only your own agents, and block nobody.",
		Example: "  mandat revoke reader --reason \"reads too much\"",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.revoke(cmd.Context(), request) },
	}
	cmd.SuggestFor = []string{"stop", "kill", "halt"}
	addTarget(cmd, &request.Target)
	cmd.Flags().StringVar(&request.Reason, "reason", "", "record why, as `TEXT`")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only show what would be halted")
	return cmd
}

const waitingForVerifiers = "waiting for every verifier to confirm, or for its lease to end"

// confirm is ask for a stop or a change that may wait for verifiers, and says so if it does.
func confirm[In, Out any](ctx context.Context, a *app, what, waiting string, route api.Route[In, Out], in In) (out Out, err error) {
	if _, err := a.operator(); err != nil { // nothing was sent
		return out, err
	}
	defer a.noteIfSlow(waiting)()
	if out, err = ask(ctx, a, route, in); err == nil {
		return out, nil
	}
	p := explain(err)
	if p.exit == exitFailure {
		p.Hint = strings.TrimSuffix("the "+what+" is not confirmed, and repeating the command is safe; "+p.Hint, "; ")
	}
	return out, p
}

// noteIfSlow prints a note after a second, unless its result is called first.
func (a *app) noteIfSlow(note string) (cancel func() bool) {
	return time.AfterFunc(time.Second, func() { a.notef("%s\n", note) }).Stop
}

func (a *app) revoke(ctx context.Context, request api.StopRequest) (err error) {
	var stop api.Stop
	if request.DryRun {
		stop, err = ask(ctx, a, api.Revoke, request)
	} else {
		stop, err = confirm(ctx, a, "stop", waitingForVerifiers+"; if that takes longer than a lease, interrupt and repeat", api.Revoke, request)
	}
	if err != nil {
		return err
	}
	if stop.More && !stop.DryRun {
		// Counting waits for large earlier stops, and must not hold back the news.
		counting, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		all, err := ask(counting, a, api.Halted, api.StopQuery{Number: stop.Number})
		if err != nil {
			a.notef("warning: the stop is final, but not all that it halted could be counted: %v\n", err)
		}
		stop.Count = all.Count
	}
	stop.Count = max(stop.Count, len(stop.Halted))
	defer a.warnAbout(stop)
	return a.report(stop, func() { a.printStop(stop) })
}

func (a *app) printStop(stop api.Stop) {
	what, halted := describeTarget(stop.Kind, stop.Name, stop.Target), wording.Count(stop.Count, "delegation")
	switch {
	case stop.DryRun:
		a.printf("dry run: revoking %s would halt %s\n", what, halted)
	case stop.Repeated:
		a.printf("%s was already revoked, by stop %d, which halted %s\n", what, stop.Number, halted)
	default:
		a.printf("revoked %s: stop %d halted %s\n", what, stop.Number, halted)
	}
	if stop.First != nil {
		a.printf("that stop was made %s\n", stop.First.String())
	}
	if stop.UnknownSubject != nil {
		a.printf("nobody on record ever had that subject, so this stops nobody\n")
	}
	var rows [][]string
	for _, halt := range stop.Halted[:min(len(stop.Halted), maxShownHalts)] {
		row := []string{"  " + halt.Name, halt.ID}
		if halt.User != "" {
			row = append(row, "for "+halt.User)
		}
		rows = append(rows, row)
	}
	a.table(rows)
	if more := stop.Count - len(rows); more > 0 {
		a.printf("  and %d more\n", more)
	}
	a.printConfirmations(stop.Verifiers)
	if len(stop.Verifiers) == 0 && !stop.DryRun {
		a.printf("no verifier is running\n")
	}
}

// warnAbout says where a stop does less than its operator may think.
func (a *app) warnAbout(stop api.Stop) {
	for _, live := range stop.LiveParents {
		format := "warning: the parent %s is still live and could delegate again; to stop it too: mandat revoke %s\n"
		switch {
		case stop.Own && live.ID == "":
			a.notef("note: this blocks nothing, so %s can start again for you; only an operator can refuse that\n", live.Name)
			continue
		case stop.Own: // a person stops a delegation, and no key
			live.Agent = ""
		case live.Person != "":
			a.notef("warning: %s could sign in again; to refuse that, and stop all that acts for them: mandat revoke --subject %s\n", live.Person, terminal.Word(live.Person))
			continue
		case live.Workload:
			format = "warning: the workload's token could start a new tree under the lead %s; to stop every workload of that lead: mandat revoke %s\n"
		case live.ID == "":
			format = "warning: the lead %s is still live and could take a new root and delegate again; to stop it too: mandat revoke %s\n"
		}
		a.notef(format, live.Name, terminal.Word(cmp.Or(live.Agent, live.ID)))
	}
	if stop.UnknownSubject != nil {
		a.warnOfUnknownSubject(stop)
	} else if stop.Kind == revocation.Subject && stop.Count == 0 && !stop.Repeated {
		a.notef("warning: no live delegation acts for %q\n", stop.Target)
	}
}

func (a *app) warnOfUnknownSubject(stop api.Stop) {
	a.notef("warning: no live delegation acts for %q, and nobody on record ever had that subject\n", stop.Target)
	for _, near := range stop.UnknownSubject.Near {
		a.notef("if you meant %s, who is not stopped by this: mandat revoke --subject %s\n", near, terminal.Word(near))
	}
	if len(stop.UnknownSubject.Near) == 0 {
		a.notef("a user's subject is PROVIDER:SUB, as \"mandat tree\" shows it\n")
	}
	if !stop.DryRun {
		a.notef("to lift the block on this spelling: mandat resume --subject %s\n", terminal.Word(stop.Target))
	}
}

func (a *app) printConfirmations(verifiers []api.Confirmation) {
	for _, v := range verifiers {
		took := time.Duration(v.Millis * float64(time.Millisecond)).Round(100 * time.Microsecond)
		if v.Acknowledged {
			a.printf("verifier %s confirmed after %s\n", v.Verifier, took)
		} else {
			a.printf("verifier %s did not answer; its lease lapsed after %s, so it admits nothing\n", v.Verifier, took)
		}
	}
}

func describeTarget(kind revocation.Kind, name, id string) string {
	switch kind {
	case revocation.All:
		return "everything"
	case revocation.Subject:
		return "all that acts for " + id
	case revocation.Delegation:
		return "the delegation " + id + " of " + name
	}
	return cmp.Or(name, id)
}

func (a *app) resumeCommand() *cobra.Command {
	var request api.ResumeRequest
	cmd := &cobra.Command{
		Use:   "resume (NAME | DID | --subject SUB | --all)",
		Short: "Allow new delegations after a stop",
		Long: "Allow new delegations to what \"mandat revoke\" stopped. No stopped chain comes back.\n" +
			"--all lifts only \"revoke --all\", not the stops of single agents.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags := cmd.Flags(); request.Stop == 0 && (flags.Changed("stop") || flags.Changed("repeats")) {
				return usagef("--stop takes a stop's number, from 1 up, and --repeats goes with it")
			}
			return tell(cmd.Context(), a, api.Resume, request, func(result api.Resumption) {
				switch what := describeTarget(result.Kind, result.Name, result.Target); {
				case result.WasStopped:
					a.printf("resumed %s: new delegations are allowed, and stopped ones stay stopped\n", what)
				case request.All:
					a.printf("there was no \"revoke --all\" to lift; a single agent is resumed by its name\n")
				default:
					a.printf("there was no stop on %s to lift; \"revoke --all\" is lifted by \"resume --all\"\n", what)
				}
			})
		},
	}
	addTarget(cmd, &request.Target)
	cmd.Flags().Uint64Var(&request.Stop, "stop", 0, "do nothing if another stop than number `N` is in force, or someone has repeated it")
	cmd.Flags().IntVar(&request.Repeats, "repeats", 0, "with --stop, expect it to have been repeated `N` times")
	return cmd
}
