package store

import "crypto/sha256"

// UseID returns the single-use id for a text. Start the text with a word for its kind,
// since all kinds share one table.
func UseID(text string) [16]byte {
	sum := sha256.Sum256([]byte(text))
	return [16]byte(sum[:16])
}
