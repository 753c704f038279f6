package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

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
