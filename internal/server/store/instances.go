package store

// Instance is a verifier process that may hold a lease.
type Instance struct {
	Verifier     string // its DID
	ID           string
	Name         string
	Generation   uint64
	Acknowledged uint64
	LeaseMS      int64
	Beat         string
	SeenMS       int64
	// Audience is the one URL at which it says that it admits. Empty means any.
	Audience string
	// Joined is a stop that all its leases came after, or zero.
	Joined uint64
}

// Instances returns them all.
func (r Reader) Instances() ([]Instance, error) {
	return all(r, func(i *Instance) []any {
		return []any{&i.Verifier, &i.ID, &i.Name, &i.Generation, &i.Acknowledged, &i.LeaseMS, &i.Beat, &i.SeenMS, &i.Audience, &i.Joined}
	}, `SELECT verifier, id, name, generation, acknowledged, lease_ms, beat, seen_ms, audience, joined FROM instances`)
}

// PutInstance records a sync, and reports false if the verifier has limit other
// instances. The lease length only rises, since a longer one may still run.
func (tx *Tx) PutInstance(i Instance, limit int) (bool, error) {
	args := []any{i.Verifier, i.ID, i.Name, i.Generation, i.Acknowledged, i.LeaseMS, i.Beat, i.SeenMS, i.Audience}
	updated, err := tx.exec(`UPDATE instances SET name = $3, generation = $4, acknowledged = $5, beat = $7, seen_ms = $8, audience = $9,
		lease_ms = CASE WHEN lease_ms > $6 THEN lease_ms ELSE $6 END WHERE verifier = $1 AND id = $2`, args...)
	if err != nil || updated > 0 {
		return err == nil, err
	}
	others, err := one(tx.Reader, single[int], `SELECT count(*) FROM instances WHERE verifier = $1`, i.Verifier)
	if err != nil || others >= limit {
		return false, err
	}
	err = tx.do(`INSERT INTO instances VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`, append(args, i.Joined)...)
	return err == nil, err
}

// RemoveInstance forgets a process that has stopped admitting.
func (tx *Tx) RemoveInstance(verifier, id string) error {
	return tx.do(`DELETE FROM instances WHERE verifier = $1 AND id = $2`, verifier, id)
}

// RemoveSilent forgets a process unless it has synced since i was read.
func (tx *Tx) RemoveSilent(i Instance) error {
	return tx.do(`DELETE FROM instances WHERE verifier = $1 AND id = $2 AND beat = $3`, i.Verifier, i.ID, i.Beat)
}

// Has reports whether the process has acknowledged a stop.
func (i Instance) Has(generation, number uint64) bool {
	return i.Generation == generation && i.Acknowledged >= number
}

// Unknown is the verifier of the instance that stands, after a restore, for all
// the processes whose rows were lost.
const Unknown = ""
