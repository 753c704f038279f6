package audit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// keepCall remembers an allowed call, if a hop may follow from it.
func (c *chains) keepCall(d *event.Decision, held fact) error {
	if d.Verdict != event.Allowed {
		return nil
	}
	granted, _ := token.ParseGrant(string(held.Grant)) // checkDecision reports a damaged one
	if _, goesOn := granted.Onward(d.Tool); !goesOn {
		return nil
	}
	return c.shelf.put(fact{Key: callKey(d.ID, d.Delegation, d.Verifier), Tool: d.Tool})
}

// checkOnward stands in for the parent's signature, which a verifier's hop lacks:
// that verifier allowed a call of the parent's, which has given no other hop, and
// the hop holds no more than the called tool's `onward`.
func (c *chains) checkOnward(by string, d *event.Delegation, parent fact, gaps bool) (finding, err error) {
	verifier, enrolled := c.keys[by]
	if !enrolled || by != d.Agent || d.Parent == "" {
		return errors.New("it is an onward hop, and no enrolled verifier made it for itself below a caller"), nil
	}
	key := callKey(d.Onward, d.Parent, verifier)
	call, found, err := c.shelf.get(key)
	if err != nil {
		return nil, err
	}
	c.shelf.drop(key)
	above, finding := token.ParseGrant(string(parent.Grant))
	tools := []string{call.Tool}
	if !found && !gaps {
		finding = fmt.Errorf("it is an onward hop, and the call %.40q was not allowed by %q, has no onward, or gave a hop before", d.Onward, verifier)
	} else if !found { // retention keeps a delegation for longer than its call
		tools = slices.DeleteFunc(above.Tools(), func(id string) bool { return !strings.HasPrefix(id, verifier+"/") })
	}
	if finding != nil {
		return finding, nil
	}
	own, finding := token.ParseGrant(string(d.Grant))
	above, own = above.MapAudience(c.canonical), own.MapAudience(c.canonical)
	if finding == nil && !slices.ContainsFunc(tools, func(tool string) bool { return isOnwardOf(own, above, tool) }) {
		finding = errors.New("it holds more than the onward of the tool that was called")
	}
	return finding, nil
}

func isOnwardOf(own, above grant.Grant, tool string) bool {
	asked, has := above.Onward(tool)
	most, err := above.Narrow(asked)
	return has && err == nil && own.Within(most) == nil
}
