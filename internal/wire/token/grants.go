package token

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mandat/mandat/grant"
)

// parsed is shared by the whole process, since sub-agents mostly share a few grants.
var parsed, _ = lru.New[string, grant.Grant](1024) // fails only for a size below one

// ParseGrant reads a grant as a token or a stored delegation has it.
func ParseGrant(text string) (granted grant.Grant, err error) {
	granted, known := parsed.Get(text)
	if !known {
		// Only a lead's ceiling is longer, and it would take too much room.
		if err = granted.UnmarshalJSON([]byte(text)); err == nil && len(text) <= MaxBytes {
			parsed.Add(text, granted)
		}
	}
	return granted, err
}
