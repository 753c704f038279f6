package grant

import (
	"fmt"
	"slices"
)

// A Tier is how risky a tool is. The zero Tier is unstated.
type Tier uint8

// The tiers, from the least risky to the most.
const (
	Read     Tier = iota + 1 // changes nothing
	Write                    // changes something
	Critical                 // destroys, spends, or cannot be undone
)

var tierNames = []string{"", "read", "write", "critical"}

// String returns "read", "write" or "critical", and "" for the zero Tier.
func (t Tier) String() string {
	if t > Critical {
		return fmt.Sprintf("Tier(%d)", uint8(t))
	}
	return tierNames[t]
}

// MarshalText returns the tier's name.
func (t Tier) MarshalText() ([]byte, error) {
	if t > Critical {
		return nil, unknownTier(t.String())
	}
	return []byte(t.String()), nil
}

// UnmarshalText reads a tier's name. Empty text is the zero Tier.
func (t *Tier) UnmarshalText(text []byte) error {
	i := slices.Index(tierNames, string(text))
	if i < 0 {
		return unknownTier(string(text))
	}
	*t = Tier(i) //nolint:gosec // an index of tierNames
	return nil
}

func unknownTier(name string) *Error {
	return problem("unknown tier %s", quote(name)).hint("write read, write or critical")
}
