package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// server, as a command's Annotations, gives each of its flags a variable:
// --max-body is MANDAT_MAX_BODY.
var server = map[string]string{"server": "true"}

func isServer(cmd *cobra.Command) bool { return cmd.Annotations["server"] != "" }

// variables is the annotation that names which flags of another command have one.
const variables = "variables"

// inherited is the annotation of a flag that has its value from a variable.
const inherited = "inherited"

// isTyped reports whether a flag is on the command line itself.
func isTyped(cmd *cobra.Command, name string) bool {
	flag := cmd.Flags().Lookup(name)
	return flag.Changed && flag.Annotations[inherited] == nil
}

func variableOf(flag *pflag.Flag) string {
	return "MANDAT_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// readEnvironment fills in the flags that the command line left out.
func readEnvironment(cmd *cobra.Command) (err error) {
	flags := cmd.Flags()
	fill := func(flag *pflag.Flag, variable string) {
		value := os.Getenv(variable)
		if err != nil || flag.Changed || value == "" {
			return
		}
		if flags.Set(flag.Name, value) != nil { // the error could quote a secret
			err = fmt.Errorf("%s is not a valid %s", variable, flag.Value.Type())
		}
		_ = flags.SetAnnotation(flag.Name, inherited, []string{variable}) // the flag exists
	}
	byName := func(flag *pflag.Flag) {
		if flag.Name != "help" {
			fill(flag, variableOf(flag))
		}
	}
	for _, name := range append(strings.Fields(cmd.Annotations[variables]), "ca", "allow-http") {
		if flag := flags.Lookup(name); flag != nil {
			byName(flag)
		}
	}
	if isServer(cmd) {
		cmd.LocalNonPersistentFlags().VisitAll(byName)
	}
	return err
}

// checkFlagValues refuses a missing flag, and an empty path: an unset shell
// variable must not drop a policy or a limit, or act as the operator.
func checkFlagValues(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		switch kind, _ := pflag.UnquoteUsage(flag); {
		case err != nil:
		case !flag.Changed && flag.Annotations[cobra.BashCompOneRequiredFlag] != nil:
			err = fmt.Errorf("--%s %s is missing", flag.Name, kind)
		case flag.Changed && flag.Value.String() == "" && (kind == "FILE" || kind == "DIR"):
			err = fmt.Errorf("--%s is empty", flag.Name)
		case flag.Name == "out" && flag.Value.String() == "-":
			err = errors.New("--out needs a file: a key is never written to standard output")
		}
	})
	return err
}

// require marks flags that must be given.
func require(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if err := cmd.MarkFlagRequired(name); err != nil {
			panic(err) // no such flag
		}
	}
}

// exactly accepts one argument for each name.
func exactly(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		for i, name := range names[:min(len(names), len(args))] {
			if name == "NAME" || name == "ID" {
				args[i] = api.Bare(args[i])
			}
		}
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", withoutPassword(args[len(names)]))
		}
		return nil
	}
}

// span is a duration flag that also takes whole days, such as 90d.
type span time.Duration

func (s *span) Type() string { return "duration" }

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (s *span) Set(text string) error {
	d, err := yamlfile.ParseSpan(text)
	*s = span(d)
	return err
}

// moment is a flag for a time, or a span back from now.
type moment time.Time

func (m *moment) Type() string   { return "time" }
func (m *moment) String() string { return "" }

func (m *moment) Set(text string) error {
	var ago span
	if ago.Set(text) == nil {
		*m = moment(time.Now().Add(-time.Duration(ago)))
		return nil
	}
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			*m = moment(t)
			return nil
		}
	}
	return errors.New("write a span such as 90m or 7d, a date such as 2026-03-01, or a time such as 2026-03-01T14:00:00Z")
}
