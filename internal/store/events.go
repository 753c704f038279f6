package store

import (
	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/event"
)

// Record adds an event, which is stored if and only if the transaction is.
func (tx *Tx) Record(e event.Event) error {
	e.Version = event.Version
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return tx.do(`INSERT INTO events (body) VALUES ($1)`, string(body))
}
