package api

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/revocation"
)

// A verifier's routes.
var (
	Sync  = Route[SyncRequest, SyncReply]{"/revocations/sync"}
	Leave = Route[LeaveRequest, None]{"/revocations/leave"}
)

// The JOSE types of what the authority signs for verifiers.
const (
	LeaseType = "mandat-lease+jwt"
	StopType  = "mandat-stop+jwt"
	// MaxSignedBytes bounds a lease or a signed entry.
	MaxSignedBytes = 16 << 10
)

// SyncRequest acknowledges entries and asks for a lease.
type SyncRequest struct {
	Instance   string `json:"instance"`
	Nonce      string `json:"nonce"`
	Generation uint64 `json:"generation"`
	// Have is the number up to which every entry has been applied.
	Have uint64 `json:"have"`
	// Witness is the last lease, by which a rolled-back authority finds out.
	Witness string `json:"witness,omitzero"`
	// Wait lets the authority hold the request until there is a new entry.
	Wait bool `json:"wait,omitzero"`
}

// SyncReply carries a signed Lease and the entries that it covers by hash.
type SyncReply struct {
	Lease   string         `json:"lease"`
	Entries jsontext.Value `json:"entries"`
}

// Lease is the authority's signed answer to one sync.
type Lease struct {
	Issuer     string `json:"iss"`
	Nonce      string `json:"nonce"`
	Generation uint64 `json:"generation"`
	Head       uint64 `json:"head"`
	// Mark tells the entry at Head from another of the same number.
	Mark string `json:"mark"`
	// Through is how far the entries reach. Short of Head, they grant no time.
	Through     uint64 `json:"through"`
	EntriesHash string `json:"entries_hash"`
	Compacted   int64  `json:"compacted"`
	Millis      int64  `json:"lease_ms"`
	// Verifier and Audience tell a verifier how it was enrolled.
	Verifier string `json:"verifier"`
	Audience string `json:"audience"`
	// Keys lists the signing keys' ids, so that a new one is fetched early.
	Keys []string `json:"keys"`
	// Keywords says that the authority takes a decision's argument, keyword, trace and onward mark.
	// An older one refuses the whole batch for them.
	Keywords bool `json:"takes_keywords,omitzero"`
	// AcceptBearer lets the verifier admit bearer tokens.
	AcceptBearer bool `json:"accept_bearer,omitzero"`
}

// LeaveRequest gives a lease back.
type LeaveRequest struct {
	Instance string `json:"instance"`
}

// SignedStop is an entry as the stream carries it.
type SignedStop struct {
	Issuer     string `json:"iss"`
	Generation uint64 `json:"generation"`
	revocation.Entry
}
