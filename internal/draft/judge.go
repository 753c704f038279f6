package draft

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
)

const maxTrials = 256

// A judge asks package grant whether a value passes a keyword, so that a draft
// does not rest on a second reading of paths, URLs and shell lines. It keeps
// the grants that it has made for that.
type judge map[string]grant.Grant

func (j judge) passes(keyword string, operands any, value jsontext.Value) bool {
	return j.passesAll(fmt.Sprintf("%q:%s", keyword, encode(operands)), value)
}

// passesAll takes several keywords, as the members of a JSON object.
func (j judge) passesAll(rule string, value jsontext.Value) bool {
	trial, known := j[rule]
	if !known {
		var err error
		if trial, err = Ceiling([]byte(`{"tools":{"v/t":{"args":{"x":{` + rule + `}}}}}`)); err != nil {
			return false
		}
		if len(j) >= maxTrials {
			clear(j)
		}
		j[rule] = trial
	}
	return trial.Allows(grant.Call{Tool: "v/t", Args: fmt.Appendf(nil, `{"x":%s}`, []byte(value))}) == nil
}

// grantOf returns a grant with one entry.
func grantOf(tool string, entry any) (grant.Grant, error) {
	return Ceiling(encode(map[string]any{"tools": map[string]any{tool: entry}}))
}
