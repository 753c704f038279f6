package relay

import "github.com/mandat/mandat/internal/wire/intake"

func (r *Relay) Listens() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.origin != ""
}

func (r *Relay) SetPlaces(n int64) { r.places = intake.NewPool(n, 0) }
