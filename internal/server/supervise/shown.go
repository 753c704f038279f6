package supervise

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/api"
)

// shown returns the call's input in the form that people approve.
func (c *call) shown() ([]byte, *api.Refusal) { return canonical(c.verdict.Call().Args, c.unchecked) }

// canonical shows what is not an argument as one more.
func canonical(args []byte, unchecked string) ([]byte, *api.Refusal) {
	if args = bytes.TrimSpace(args); len(args) == 0 {
		args = []byte("{}")
	}
	var err error
	if unchecked != "" {
		args, err = json.Marshal(struct {
			Unchecked string         `json:"(unchecked)"`
			Args      jsontext.Value `json:",embed"` //nolint:staticcheck // it does not know this option of json v2
		}{unchecked, args})
	}
	if err == nil { // only this form's length counts, or padding would hide a call that was denied
		args, err = strictjson.Canonical(args)
	}
	switch {
	case err != nil:
		return nil, api.Refuse(api.ReasonArgument, fmt.Sprintf("the call needs approval, and its arguments cannot be shown exactly: %v", err), "")
	case len(args) > maxApprovalArgs:
		return nil, api.Refuse(api.ReasonArgument, fmt.Sprintf("the call needs approval, and its arguments are over %d bytes", maxApprovalArgs), "send less at once")
	}
	return args, nil
}

// withoutUnchecked undoes what [call.shown] adds.
func withoutUnchecked(shown []byte) ([]byte, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(shown, &members); err != nil {
		return nil, err
	}
	delete(members, "(unchecked)")
	return json.Marshal(members)
}

// argsOf returns nil for a request that has just ended.
func (s *Supervisor) argsOf(r store.Reader, id string) ([]byte, error) {
	sealed, err := r.SealedArgs(id)
	if err != nil || len(sealed) == 0 {
		return nil, err
	}
	return s.a.Vault.Unseal(id, sealed)
}
