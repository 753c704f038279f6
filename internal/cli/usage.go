package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	cmd.AddCommand(commands...)
	requireSubcommand(cmd)
	return cmd
}

// requireSubcommand replaces cobra's habit of printing the help and exiting
// with 0, which a script takes for success and a hook for "allow".
func requireSubcommand(cmd *cobra.Command) {
	cmd.Args = noSuchCommand
	cmd.Flags().SetInterspersed(false) // a misspelt command matters more than its flags
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		return usagef("a command is missing").withHint("after \"%s\", write one of: %s", cmd.CommandPath(), strings.Join(names, ", "))
	}
}

// noSuchCommand refuses the words that are left once cobra has found a command.
func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var near []string
	for _, sub := range cmd.Commands() {
		if slices.ContainsFunc(sub.Commands(), func(c *cobra.Command) bool { return c.Name() == args[0] }) {
			near = append(near, sub.CommandPath()+" "+args[0])
		}
	}
	cmd.SuggestionsMinimumDistance = 2
	if alike := cmd.SuggestionsFor(args[0]); len(near) == 0 && len(alike) > 0 {
		near = append(near, cmd.CommandPath()+" "+alike[0])
	}
	err := usagef("unknown command %q", withoutPassword(args[0]))
	if len(near) == 0 {
		return err.withHint("see \"%s --help\"", cmd.CommandPath())
	}
	return err.withHint("did you mean \"%s\"?", strings.Join(near, `" or "`))
}

// withoutPassword is for a stray word, which may be a server's URL whose flag was left out.
func withoutPassword(word string) string {
	scheme, rest, isURL := strings.Cut(word, "://")
	if !isURL || !strings.ContainsAny(rest, "@?") {
		return word
	}
	return scheme + "://…"
}

// addBuiltins adds cobra's own commands, and holds them to the exit codes.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpFlag() // or "mandat -h serve" takes serve for the flag's value
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			requireSubcommand(cmd)
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				if err != nil {
					return err
				}
				return noSuchCommand(topic, rest)
			}
		}
	}
}

// flagError words a bad value without the names of Go's parsers.
func flagError(_ *cobra.Command, err error) error {
	if e, ok := errors.AsType[*pflag.InvalidValueError](err); ok && strings.HasPrefix(e.GetFlag().Value.Type(), "int") {
		return fmt.Errorf("--%s %q is not a whole number", e.GetFlag().Name, e.GetValue())
	}
	return err
}
