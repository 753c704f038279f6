// Package rotating is a bearer's refresh token, which each use replaces.
//
// A token is mrb1_FAMILY_SERIAL_MAC_DELEGATION. The MAC tells any
// token that was ever issued from a made-up one, so the row needs only those that
// still work. Making one takes both the family's secret, which only tokens hold, and
// the salt, which only the row holds.
package rotating

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// Prefix starts every token, and carries the format's version.
const Prefix = "mrb1_"

const (
	// Grace is how long a spent token still works: hosts refresh from several
	// processes at once, and replies get lost.
	Grace = 15 * time.Second
	// maxTurns bounds a row. Past it the oldest token is forgotten.
	maxTurns = 128
)

// ErrReused says that a refresh token came again after its grace.
var ErrReused = errors.New("a refresh token was used again after it had been replaced")

// Token is one that the authority has issued.
type Token struct {
	family string
	serial int64
	Row    store.Bearer
}

func (t Token) text() string {
	own := fmt.Sprintf("%s%s_%d", Prefix, t.family, t.serial)
	mac := hmac.New(sha256.New, t.Row.Salt)
	mac.Write([]byte(own))
	return fmt.Sprintf("%s_%x_%s", own, mac.Sum(nil)[:16], t.Row.Delegation)
}

// First stores a new delegation's row, and returns its first token.
func First(tx *store.Tx, d store.Delegation, client string) (string, error) {
	t := Token{family: rand.Text()}
	hash := sha256.Sum256([]byte(t.family))
	first, err := json.Marshal(turns{{IssuedMS: d.CreatedMS}})
	if err != nil {
		return "", err
	}
	t.Row = store.Bearer{Delegation: d.ID, Client: client, FamilyHash: hash[:], Salt: []byte(rand.Text()), Turns: string(first), Ends: d.Ends}
	return t.text(), tx.AddBearer(t.Row)
}

// Open returns store.ErrNotFound unless the authority once issued the token.
func Open(r store.Reader, text string) (t Token, err error) {
	parts := strings.SplitN(strings.TrimPrefix(text, Prefix), "_", 4)
	if len(parts) != 4 || !api.DelegationID.Matches(parts[3]) {
		return t, store.ErrNotFound
	}
	if t.Row, err = r.Bearer(parts[3]); err != nil {
		return t, err
	}
	t.family = parts[0]
	t.serial, _ = strconv.ParseInt(parts[1], 10, 64) // any other spelling fails the comparison
	hash := sha256.Sum256([]byte(t.family))
	if subtle.ConstantTimeCompare(hash[:], t.Row.FamilyHash)&subtle.ConstantTimeCompare([]byte(text), []byte(t.text())) != 1 {
		return Token{}, store.ErrNotFound
	}
	return t, nil
}

// Rotate spends the token and returns the next, or ErrReused.
func (t Token) Rotate(tx *store.Tx, now time.Time) (next string, err error) {
	if t.Row, err = tx.NextBearer(t.Row.Delegation); err != nil {
		return "", err
	}
	var open turns
	if err := json.Unmarshal([]byte(t.Row.Turns), &open); err != nil {
		return "", fmt.Errorf("the refresh tokens of delegation %s are damaged", t.Row.Delegation)
	}
	if open, err = open.take(t.serial, t.Row.Issued, now); err != nil {
		return "", err
	}
	text, err := json.Marshal(open)
	if err != nil {
		return "", err
	}
	t.serial = t.Row.Issued
	return t.text(), tx.SetBearerTurns(t.Row.Delegation, string(text))
}

// turns are the tokens that may still work, oldest first.
type turns []turn

type turn struct {
	Serial   int64 `json:"serial"`
	IssuedMS int64 `json:"issued_ms"`
	SpentMS  int64 `json:"spent_ms,omitzero"`
}

// take spends a token, and adds the next.
//
// Each racer gets a token of its own, since the host may keep any of them, and another
// racer may have spent its own by then. All stay good until one is spent after the
// race. That spends the others too, so two holders cannot go on side by side.
func (ts turns) take(serial, next int64, now time.Time) (turns, error) {
	nowMS, graceMS := now.UnixMilli(), now.Add(-Grace).UnixMilli()
	ts = slices.DeleteFunc(ts, func(t turn) bool { return t.SpentMS != 0 && t.SpentMS < graceMS })
	if !slices.ContainsFunc(ts, func(t turn) bool { return t.Serial == serial }) {
		return nil, ErrReused
	}
	for i, t := range ts {
		if t.SpentMS == 0 && (t.Serial == serial || t.IssuedMS < graceMS) {
			ts[i].SpentMS = nowMS
		}
	}
	ts = append(ts, turn{Serial: next, IssuedMS: nowMS})
	return ts[max(len(ts)-maxTurns, 0):], nil
}
