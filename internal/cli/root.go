// Package cli is the mandat command. Each file adds commands to root.go's list.
//
// It reads flags and files, and prints. What a command does is in the wings.
// A command returns an error rather than printing it, and writes through
// [app.report] and [app.printf], which honour --json and escape others' text.
package cli

import (
	"cmp"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/client"
)

// app is one run of the program: its streams and the flags of every command.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	as        string
	data      string
	ca        string
	allowHTTP bool
	json      bool

	wholeGrant bool // inspect --full

	operatorClient *client.Client // once it has been needed

	started  bool // the command line was understood
	reported bool // the one JSON value is out
}

// Main runs the command in os.Args, and returns its exit code.
func Main() int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	root := a.rootCommand()
	cmd, _, _ := root.Find(os.Args[1:]) // running it reports the error
	ctx, stop := catchSignals(cmd)
	defer stop()
	cmd, err := root.ExecuteContextC(ctx)
	return a.exit(cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := group("mandat", "A delegation authority for AI agents")
	root.Long = "Mandat lets an agent hand a narrower slice of its authority to a sub-agent, lets a\n" +
		"tool check the whole chain, and lets an operator stop any agent and all below it.\n\n" +
		"Start with \"mandat demo\". Exit codes: 0 success, 1 failure, 2 usage, 3 refused."
	showVersion := root.Flags().BoolP("version", "v", false, "print the version")
	root.RunE = func(*cobra.Command, []string) error {
		if *showVersion {
			return a.reportVersion()
		}
		return root.Help()
	}
	root.SetFlagErrorFunc(flagError)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = a.start

	flags := root.PersistentFlags()
	flags.StringVar(&a.as, "as", "", "act with the credential in `FILE` (MANDAT_CREDENTIAL)")
	flags.StringVar(&a.data, "data", "", "the local authority's data folder, `DIR` (MANDAT_DATA)")
	flags.StringVar(&a.ca, "ca", "", "also trust the certificates in the PEM `FILE` (MANDAT_CA)")
	flags.BoolVar(&a.allowHTTP, "allow-http", false, "accept a plain-HTTP authority off loopback (MANDAT_ALLOW_HTTP)")
	flags.BoolVar(&a.json, "json", false, "print one JSON value")

	section(root, "Servers",
		a.serveCommand(),
		a.gatewayCommand(),
	)
	section(root, "For operators",
		a.verifierCommand(),
		a.agentCommand(),
		a.operatorCommand(),
		a.applyCommand(),
		a.revokeCommand(),
		a.resumeCommand(),
		a.approvalsCommand(),
		a.passkeyCommand(),
		a.policyCommand(),
		a.consoleCommand(),
		a.treeCommand(),
		a.inspectCommand(),
		a.whoCanCommand(),
		a.auditCommand(),
	)
	section(root, "For running the authority",
		a.keyCommand(),
		a.backupCommand(),
		a.restoreCommand(),
	)
	section(root, "For agents",
		a.loginCommand(),
		a.delegateCommand(),
		a.callCommand(),
		a.connectCommand(),
		a.runCommand(),
		a.initCommand(),
		a.hookCommand(),
		a.keygenCommand(),
		a.consentCommand(),
		a.acceptCommand(),
	)
	root.AddCommand(
		a.demoCommand(),
		a.grantCommand(),
		a.whyCommand(),
		a.allowCommand(),
		a.doctorCommand(),
		a.versionCommand(),
	)
	addBuiltins(root)
	return root
}

// start runs before every command. Any error up to its end is one of usage.
func (a *app) start(cmd *cobra.Command, _ []string) error {
	err := cmp.Or(readEnvironment(cmd), checkFlagValues(cmd.Flags()))
	a.started = err == nil
	return err
}

func section(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// release is set at link time, with -X, in a release's binaries.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  exactly(),
		RunE:  func(*cobra.Command, []string) error { return a.reportVersion() },
	}
}

func (a *app) reportVersion() error {
	v, platform := version(), runtime.GOOS+"/"+runtime.GOARCH
	return a.report(map[string]string{"version": v, "go": runtime.Version(), "platform": platform}, func() {
		a.printf("mandat %s %s %s\n", v, runtime.Version(), platform)
	})
}
