package supervise

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// ruled is the ruling that all copies of an attempt get.
type ruled struct {
	api.Ruling
	callHash string
}

// hash is what a ruling remembers of its call.
func (c *call) hash() string {
	return hashOf(c.Verifier, c.token.ID(), c.Call.Tool, c.definition, c.unchecked, string(c.Call.Args), string(c.modified))
}

// overrules reports whether the call may take back an earlier ruling.
func (c *call) overrules(r store.Reader) bool {
	if !c.withdrawn || c.repeats == "" {
		return false
	}
	earlier, err := r.Rulings(c.repeats)
	return err != nil || len(earlier) > 0
}

// earlierRulings returns those that attempts have, by what their copies share.
func earlierRulings(r store.Reader, repeats ...string) (map[string]ruled, error) {
	rows, err := r.Rulings(repeats...)
	found := map[string]ruled{}
	for _, row := range rows {
		earlier := ruled{callHash: row.CallHash}
		if err := json.Unmarshal([]byte(row.JSON), &earlier.Ruling); err != nil {
			return nil, err
		}
		found[row.ID] = earlier
	}
	return found, err
}

// storable leaves out the one hint that can hold an argument's value.
func storable(ruling api.Ruling) ([]byte, error) {
	if ruling.Reason == api.ReasonArgument {
		ruling.Hint = ""
	}
	return json.Marshal(ruling)
}

// hashOf hashes each part apart, so that no two lists of parts hash alike.
func hashOf(parts ...string) string {
	var sums strings.Builder
	for _, part := range parts {
		sum := sha256.Sum256([]byte(part))
		sums.Write(sum[:])
	}
	sum := sha256.Sum256([]byte(sums.String()))
	return hex.EncodeToString(sum[:])
}
