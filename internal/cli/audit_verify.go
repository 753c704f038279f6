package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/wire/api"
)

func (a *app) auditVerifyCommand() *cobra.Command {
	var key, earlier, approval string
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check an export or a receipt, offline",
		Long: "Check an export or a receipt, offline: the tree, the agents' own signatures, that\n" +
			"every hop narrowed, and what approvers' passkeys signed. FILE may be - for standard\n" +
			"input. A fault exits with 1.",
		Example: "  mandat audit verify record.jsonl --earlier last-month.jsonl",
		Args:    exactly("FILE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var options audit.Options
			// An unset shell variable must not switch a check off.
			if cmd.Flags().Changed("key") {
				if options.Key, err = did.Parse(api.Bare(key)); err != nil {
					return usagef("--key: %v", err)
				}
			}
			if cmd.Flags().Changed("earlier") {
				if options.Earlier, err = readCheckpoint(earlier); err != nil {
					return fmt.Errorf("--earlier: %w", err)
				}
			}
			options.Approval = api.Bare(approval)
			if id := options.Approval; cmd.Flags().Changed("approval") && !api.ApprovalID.Matches(id) && !api.PlanID.Matches(id) && !api.StandingID.Matches(id) {
				return usagef("--approval: %.40q is not the id of a request, a plan or a standing approval", id)
			}
			return a.verifyRecord(cmd.Context(), args[0], options)
		},
	}
	cmd.Flags().StringVar(&key, "key", "", "accept only the log key with this `DID`")
	cmd.Flags().StringVar(&earlier, "earlier", "", "hold the record to the checkpoint that ends `FILE`, and without --key to its key")
	cmd.Flags().StringVar(&approval, "approval", "", "also list who answered the request, plan or standing approval `ID`, and how they signed")
	return cmd
}

func readCheckpoint(path string) (*audit.Checkpoint, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	checkpoint, err := audit.LastCheckpoint(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &checkpoint, nil
}

func (a *app) verifyRecord(ctx context.Context, path string, options audit.Options) error {
	file, err := a.open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	input := &metered{Reader: file, meter: a.newMeter("verifying", true)}
	if info, err := os.Stat(path); err == nil && path != "-" {
		input.total = info.Size()
	}
	report, err := audit.Verify(ctx, input, options)
	if input.meter.clear(); err != nil {
		return err
	}
	result := struct {
		OK bool `json:"ok"`
		audit.Report
	}{len(report.Problems) == 0, report}
	if err := a.report(result, func() { a.printAudit(report, options) }); err != nil || result.OK {
		return err
	}
	for _, p := range report.Problems {
		a.notef("error: %s: %s\n", path, p)
	}
	if report.MoreProblems > 0 {
		a.notef("error: %s: and %d more\n", path, report.MoreProblems)
	}
	return exitCode(exitFailure)
}

func (a *app) printAudit(r audit.Report, options audit.Options) {
	if len(r.Problems) > 0 {
		return
	}
	some := func(n int64, what string) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf("%d%s", n, what)
	}
	key, extends := r.Key+" (pinned)", ""
	if !r.Pinned {
		key = r.Key + " (taken from the file: pin it with --key)"
	}
	if options.Earlier != nil {
		extends = fmt.Sprintf("the earlier checkpoint, of %d entries", options.Earlier.N)
	}
	if e := r.Receipt; e != nil {
		a.printf("ok: entry %d is in a record of %d\n", e.Index, r.Size)
		a.printFacts("  "+string(e.Kind), e.ID, "  time", e.Time.Format(timeLayout), "  verdict", string(e.Verdict), "  what", summarise(*e), "  agent", e.Agent)
	} else {
		a.printf("ok: a record of %d entries\n", r.Size)
	}
	a.printFacts("  log key", key, "  root", r.Root, "  extends", extends,
		"  signatures", some(r.Signatures, " by agents and operators"), "  hops", some(r.Hops, ", each within its parent"),
		"  decisions", some(r.Decisions, ""), "  unsigned", some(r.Unsigned, " without the agent's proof"),
		"  bearer", some(r.Bearer, " of those by a bearer, which has no key"),
		"  repeated", some(r.Repeated, " with a proof that another entry has"),
		"  unchained", some(r.Unchained, " under a delegation that is not in the file"), "  removed", some(r.Removed, " by retention"),
		"  released", some(r.Released, fmt.Sprintf(" by approvals, %d of those by signed ones alone", r.ReleasedSigned)))
	a.printApprovers(r, options.Approval)
}

func (a *app) printApprovers(r audit.Report, wanted string) {
	if len(r.Approvers) > 0 {
		a.printf("approvers:\n")
	}
	for _, who := range r.Approvers {
		signed := fmt.Sprintf("%d signed by passkey", who.Passkey)
		if who.Passkey > 0 {
			signed += " (" + strings.Join(who.Passkeys, ", ") + ")"
		}
		if who.Key > 0 {
			signed += fmt.Sprintf(", %d sent with their key", who.Key)
		}
		if who.Unchecked > 0 {
			signed += fmt.Sprintf(", %d unchecked", who.Unchecked)
		}
		a.printf("  %s approved %d and denied %d: %s, %d unsigned\n", cmp.Or(who.Name, "others"), who.Approved, who.Denied, signed, who.Unsigned)
	}
	if len(r.Answers) > 0 {
		a.printf("answers:\n")
	} else if wanted != "" {
		a.printf("the file holds no answer to %s\n", wanted)
	}
	for _, answer := range r.Answers {
		how := map[string]string{
			"passkey":   "signed by the passkey " + answer.Signer,
			"key":       "sent with the key " + answer.Signer,
			"unchecked": "unchecked: the statement of the passkey " + answer.Signer + " is not in this file",
		}[answer.Signed]
		a.printf("  %s %s: %s by %s, %s\n", answer.ID, answer.Tool, answer.Step, answer.Approver, cmp.Or(how, "unsigned"))
		if r.Receipt != nil && answer.Signer != "" {
			a.printf("  only an export shows that this signer is theirs\n")
		}
	}
}
