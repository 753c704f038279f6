package event

import (
	"fmt"
	"time"
)

// OTLPHealth says how the export to an OpenTelemetry collector stands.
type OTLPHealth struct {
	// Sent is the index of the next entry to send.
	Sent int64 `json:"sent"`
	// Lag counts the entries that wait, and LagMillis is the age of the first.
	Lag       int64 `json:"lag_entries"`
	LagMillis int64 `json:"lag_ms"`
	// Trouble says why the last attempt failed.
	Trouble string `json:"trouble,omitzero"`
	// Missed counts the entries that were passed, and that the collector lacks.
	Missed   int64  `json:"missed"`
	LastMiss string `json:"last_miss,omitzero"`
}

// Line says it all in a sentence.
func (h OTLPHealth) Line() string {
	line := fmt.Sprintf("the OpenTelemetry export is at entry %d, with %d to go", h.Sent, h.Lag)
	if age := (time.Duration(h.LagMillis) * time.Millisecond).Truncate(time.Second); age > 0 {
		line += fmt.Sprintf(", the first from %v ago", age)
	}
	if h.Trouble != "" {
		line += "; it fails: " + h.Trouble
	}
	if h.Missed > 0 {
		line += fmt.Sprintf("; it has missed %d, last when %s", h.Missed, h.LastMiss)
	}
	return line
}
