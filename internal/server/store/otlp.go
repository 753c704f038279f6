package store

import (
	"math"
	"time"
)

// otlpAbandoned is how long after any replica's last attempt the export counts as switched off.
const otlpAbandoned = 24 * time.Hour

// OTLP is the one row that says how far the record has been sent to a collector.
type OTLP struct {
	Sent, Began int64
	Holder      string
	UntilMS     int64
	Trouble     string
	Missed      int64
	LastMiss    string
}

// OTLP reads the row. It is ErrNotFound if no replica has tried to send lately.
func (r Reader) OTLP(now time.Time) (OTLP, error) {
	return one(r, func(o *OTLP) []any {
		return []any{&o.Sent, &o.Began, &o.Holder, &o.UntilMS, &o.Trouble, &o.Missed, &o.LastMiss}
	}, `SELECT sent, began, holder, until_ms, trouble, missed, last_miss FROM otlp WHERE until_ms > $1`, now.Add(-otlpAbandoned).UnixMilli())
}

// FirstUnsent returns the position from which retention must keep entries for a collector.
func (r Reader) FirstUnsent(now time.Time) (int64, error) {
	o, err := r.OTLP(now)
	if found, err := Found(err); !found {
		return math.MaxInt64, err
	}
	return o.Sent, nil
}

// TakeOTLPTurn starts or prolongs a replica's turn, unless another's is running. One that
// ends too far ahead is not: a clock was wrong.
func (tx *Tx) TakeOTLPTurn(holder string, now time.Time, length time.Duration) (bool, error) {
	size, err := tx.LogSize()
	if err != nil {
		return false, err
	}
	taken, err := tx.exec(`INSERT INTO otlp VALUES (1, 0, $1, $2, $3, '', 0, '')
		ON CONFLICT (id) DO UPDATE SET holder = $2, until_ms = $3 WHERE otlp.holder = $2 OR otlp.until_ms <= $4 OR otlp.until_ms > $5`,
		size, holder, now.Add(length).UnixMilli(), now.UnixMilli(), now.Add(time.Minute).UnixMilli())
	return taken == 1, err
}

// EndOTLPTurn lets another replica go on at once, and notes any trouble.
func (tx *Tx) EndOTLPTurn(holder string, now time.Time, trouble string) error {
	return tx.do(`UPDATE otlp SET until_ms = $2, trouble = coalesce(nullif($3, ''), trouble) WHERE holder = $1`, holder, now.UnixMilli(), trouble)
}

// OTLPStep is a range of positions that has been sent.
type OTLPStep struct {
	From, Until int64
	// Missed counts those of its entries that the collector lacks, and Why says so.
	Missed int64
	Why    string
}

// AdvanceOTLP takes a step, if it is the next one.
func (tx *Tx) AdvanceOTLP(step OTLPStep) (bool, error) {
	moved, err := tx.exec(`UPDATE otlp SET sent = $2, trouble = '', missed = missed + $3, last_miss = coalesce(nullif($4, ''), last_miss)
		WHERE sent = $1`, step.From, step.Until, step.Missed, step.Why)
	return moved == 1, err
}

// ClearOTLPTrouble says that nothing is left to fail at.
func (tx *Tx) ClearOTLPTrouble() error { return tx.do(`UPDATE otlp SET trouble = ''`) }
