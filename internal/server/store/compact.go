package store

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
)

// On SQLite a delegation's row leaves out what is stored already: a grant that its siblings
// may have too, and the parts of its chain that other columns hold. On Postgres the row is
// whole, since an older replica may read it. A restore can bring either form to both.

// grantText stands for the column granted in a query on delegations.
const grantText = `CASE WHEN granted LIKE '#%' THEN (SELECT terms FROM shared_grants WHERE number = CAST(substr(granted, 2) AS BIGINT)) ELSE granted END`

// inChain is true of a delegation d if its chain has an id or a DID, which is given as SQL.
func inChain(member string) string {
	return ` '"' || replace(d.path, '/', '"') || '"' || d.lead || '"' || d.agent || '"' || d.chain LIKE '%"' || ` + member + ` || '"%' `
}

// minSharedGrant is about what it costs to share one.
const minSharedGrant = 100

// compact returns a delegation as SQLite stores it.
func (tx *Tx) compact(d Delegation) (Delegation, error) {
	d.Chain = shortChain(&d)
	if d.Parent == "" || len(d.Grant) < minSharedGrant {
		return d, nil
	}
	sum := sha256.Sum256([]byte(d.Grant))
	args := []any{d.Parent, int64(binary.BigEndian.Uint64(sum[:]) >> 1), d.Grant}
	number, err := one(tx.Reader, single[int64], `SELECT number FROM shared_grants WHERE parent = $1 AND digest = $2 AND terms = $3 LIMIT 1`, args...)
	if errors.Is(err, ErrNotFound) {
		number, err = one(tx.Reader, single[int64], `INSERT INTO shared_grants (parent, digest, terms) VALUES ($1, $2, $3) RETURNING number`, args...)
	}
	d.Grant = "#" + strconv.FormatInt(number, 10)
	return d, err
}

// gap stands in a chain for the start of a link. The JSON of a chain has no line break.
const gap = "\n"

// linkStarts returns as much of the start of each link's JSON as other columns tell.
func linkStarts(d *Delegation) []string {
	starts := strings.Split(d.Path, "/")
	for i, id := range starts {
		switch starts[i] = `{"id":"` + id + `","agent":`; i {
		case len(starts) - 1:
			starts[i] += `"` + d.Agent + `","exp":` + strconv.FormatInt(d.Ends, 10) + `,"epoch":`
		case 0:
			starts[i] += `"` + d.Lead + `","exp":`
		}
	}
	return starts
}

// shortChain leaves a chain as it is unless every link starts as expected.
func shortChain(d *Delegation) string {
	short, rest := "", d.Chain
	for _, start := range linkStarts(d) {
		before, after, found := strings.Cut(rest, start)
		if !found {
			return d.Chain
		}
		short, rest = short+before+gap, after
	}
	return short + rest
}

// wholeChain is the target of the column chain, which must be selected after those that it draws on.
type wholeChain struct{ of *Delegation }

func (w wholeChain) Scan(value any) error {
	stored, ok := value.(string)
	if !ok {
		return errors.New("a chain is not text")
	}
	if w.of.Chain = stored; !strings.Contains(stored, gap) {
		return nil
	}
	pieces, starts := strings.Split(stored, gap), linkStarts(w.of)
	if len(pieces) != len(starts)+1 {
		return errors.New("a chain does not match its path")
	}
	for i, start := range starts {
		pieces[i] += start
	}
	w.of.Chain = strings.Join(pieces, "")
	return nil
}
