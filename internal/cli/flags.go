package cli

import (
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
	// An unset shell variable must not make a command act as the operator.
	for _, name := range []string{"as", "data"} {
		if flag := flags.Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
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
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
