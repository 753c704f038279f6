package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// server, as a command's Annotations, gives each of its flags a variable:
// --max-body is MANDAT_MAX_BODY.
var server = map[string]string{"server": "true"}

// variables is the annotation that names which flags of another command have one.
const variables = "variables"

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
	}
	byName := func(flag *pflag.Flag) {
		if flag.Name != "help" {
			fill(flag, "MANDAT_"+strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")))
		}
	}
	for _, name := range append(strings.Fields(cmd.Annotations[variables]), "ca", "allow-http") {
		if flag := flags.Lookup(name); flag != nil {
			byName(flag)
		}
	}
	if cmd.Annotations["server"] != "" {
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
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", withoutPassword(args[len(names)]))
		}
		return nil
	}
}
