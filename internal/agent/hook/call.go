package hook

import (
	"github.com/mandat/mandat/internal/agent/reach"
	"github.com/mandat/mandat/internal/wire/token"
)

// A call is a tool call as the authority is asked about it.
type call struct {
	reach.Call
	labels []string
}

func newCall(e event, accessToken, profile string) (call, error) {
	claims, err := token.PeekInsecure(accessToken)
	if err != nil {
		return call{}, err
	}
	name := e.tool
	if name == "Shell" { // Cursor's, so that one grant serves both hosts
		name = "Bash"
	}
	nature, err := natureOf(profile, name)
	if err != nil {
		return call{}, err
	}
	c := call{Call: reach.Call{ID: "host/" + name, Tool: e.tool, Tier: nature.Tier, Cwd: e.cwd, NamesOnly: e.namesOnly}, labels: nature.Labels}
	_, c.Local = builtIn[e.tool]
	err = c.Grant.UnmarshalJSON(claims.Details[0].Grant)
	return c, err
}
