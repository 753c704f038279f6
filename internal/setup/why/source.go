package why

import (
	"os"
	"slices"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/setup/mcpinit"
	"github.com/mandat/mandat/internal/sys/stat"
)

// A Source is a journal, and the grant's file if it is known.
type Source struct {
	Calls, Grant string
	// apply is the command that puts a changed grant to use, if it is known.
	apply string
	// One of these is set if init has set the grant up, so that allow can apply it.
	project *project.Project
	servers *mcpinit.Profile
}

// IsSetUp reports whether init has set the grant up.
func (s Source) IsSetUp() bool { return s.project != nil || s.servers != nil }

// Sources fills in what the flags leave out from the project, where each host
// has a hook, and from what "init mcp" has set up in a data folder, if there is one.
func Sources(data string, given Source) (sources []Source) {
	var hooks, gateways []Source
	if data != "" {
		for _, p := range project.Around(data) {
			hooks = append(hooks, Source{Calls: project.HookJournal(p.Profile), Grant: p.Grant(), apply: "mandat init " + p.Host.Name, project: p})
		}
		for _, p := range mcpinit.Profiles(data) {
			source := Source{Calls: p.Journal(), Grant: p.Grant(), apply: mcpinit.Command(p.File), servers: p}
			info, err := os.Stat(source.Calls)
			switch {
			case stat.IsSame(given.Calls, source.Calls):
				hooks = []Source{source}
			case err != nil || info.Size() == 0:
			case hooks == nil || slices.ContainsFunc(hooks, func(hook Source) bool { return hook.Grant == source.Grant }):
				gateways = append(gateways, source)
			}
		}
	}
	if hooks == nil {
		hooks = []Source{{Calls: project.HookJournal("")}}
	}
	if given.Calls != "" { // a journal that the hook was told to keep elsewhere, or another's
		hooks, gateways = hooks[:1], nil
		hooks[0].Calls = given.Calls
	}
	for _, s := range append(hooks, gateways...) {
		if given.Grant != "" {
			s = Source{Calls: s.Calls, Grant: given.Grant}
		}
		if stat.Exists(s.Calls) || given.Calls != "" {
			sources = append(sources, s)
		}
	}
	return sources
}
