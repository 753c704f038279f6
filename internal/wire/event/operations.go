package event

import "time"

// Restore marks where the record goes on from an earlier state. Entries that
// followed that state before are lost, and their places are taken anew.
type Restore struct {
	Generation uint64 `json:"generation"`
	Previous   uint64 `json:"previous_generation"`
	// Backup is when the backup was taken, or zero for a restore in place.
	Backup time.Time `json:"backup,omitzero"`
}

// Resealing says that the authority's keys were put under another secret.
type Resealing struct {
	NewLogKey bool `json:"new_log_key"`
}
