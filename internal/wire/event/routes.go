package event

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
)

// Ship is the route by which a verifier hands in its decisions.
var Ship = api.Route[Batch, api.None]{Path: "/v1/decisions/add"}

// The routes by which operators read the record.
var (
	List       = api.Route[Query, Page]{Path: "/v1/audit/list"}
	Explain    = api.Route[Reference, Explanation]{Path: "/v1/audit/explain"}
	Export     = api.Route[ExportQuery, ExportPage]{Path: "/v1/audit/export"}
	Receipt    = api.Route[Reference, Line]{Path: "/v1/audit/receipt"}
	Checkpoint = api.Route[api.None, Line]{Path: "/v1/audit/checkpoint"}
	Health     = api.Route[HealthQuery, HealthPage]{Path: "/v1/verifiers/health"}
)

// BatchID is the kind of a batch's id.
const BatchID api.IDKind = "bat_"

// MaxBatch bounds the decisions in a batch, and so how long storing one can
// keep a stop from SQLite's single writer.
const MaxBatch = 256

// ReasonBadBatch marks the refusal of a batch that is no use sending again.
const ReasonBadBatch = "bad_batch"

// Batch is stored once, however often it is sent.
type Batch struct {
	ID        string           `json:"id"`
	Decisions []jsontext.Value `json:"decisions"`
}

// ForOlderAuthority returns the batch without the members of a decision that an older
// authority refuses: the argument, keyword and trace, and the onward and bearer marks.
func (b Batch) ForOlderAuthority() (plain Batch, differs bool) {
	plain = Batch{ID: b.ID, Decisions: slices.Clone(b.Decisions)}
	for i, raw := range b.Decisions {
		var d Decision
		if json.Unmarshal(raw, &d, json.RejectUnknownMembers(true)) != nil || (d.Argument+d.Keyword+d.TraceID == "" && !d.Onward && !d.Bearer) {
			continue
		}
		d.Argument, d.Keyword, d.Onward, d.Bearer, d.Trace = "", "", false, false, api.Trace{}
		if text, err := json.Marshal(&d); err == nil {
			plain.Decisions[i], differs = text, true
		}
	}
	return plain, differs
}

// Query asks for entries, newest first. All its filters must hold.
type Query struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Kind  Kind      `json:"kind,omitzero"`
	// Agent and Under take a name, a DID or a delegation's id. Under adds all below.
	Agent    string  `json:"agent,omitzero"`
	Under    string  `json:"under,omitzero"`
	Subject  string  `json:"subject,omitzero"`
	Verifier string  `json:"verifier,omitzero"`
	Tool     string  `json:"tool,omitzero"`
	Verdict  Verdict `json:"verdict,omitzero"`
	// About is the id of a request, a plan or a standing approval. It selects its
	// steps, and the decisions that name it.
	About string `json:"about,omitzero"`
	// By is the operator or the person who acted: a name, a subject or a DID.
	By    string `json:"by,omitzero"`
	Limit int    `json:"limit,omitzero"`
	// After is the Next of the page before.
	After string `json:"after,omitzero"`
	// Follow, a page's Tail, asks instead for what came since, in the log's order.
	Follow *int64 `json:"follow,omitzero"`
	// Cursor, a page's or an entry's, does the same, and holds across a restore.
	Cursor string `json:"cursor,omitzero"`
	// Proofs asks for whole events, with all that was signed.
	Proofs bool `json:"proofs,omitzero"`
}

// Page is part of a list.
type Page struct {
	Entries []Entry `json:"entries"`
	// Next is set if more may match.
	Next string `json:"next,omitzero"`
	Tail int64  `json:"tail"`
	// Cursor is the place of Tail.
	Cursor string `json:"cursor,omitzero"`
	// Restored is set if the page, in the log's order, has passed a restore, whatever its filters.
	Restored *Restored `json:"restored,omitzero"`
	// Removed counts the entries that such a page has passed and that retention had removed, whatever its filters.
	Removed int64 `json:"removed,omitzero"`
	// Unindexed counts the latest entries, among which filters may still miss some after an upgrade.
	Unindexed int64 `json:"unindexed,omitzero"`
}

// Restored names the entry at which the record went on from an earlier state.
type Restored struct {
	Index int64     `json:"index"`
	Time  time.Time `json:"time"`
	// Lost counts the entries before the query's cursor that the record no longer has.
	Lost int64 `json:"lost"`
}

// Entry is an event as lists show it: without the signed proofs, which can hold
// a URL's path, unless the query asks for them.
type Entry struct {
	Index int64 `json:"index"`
	Topic
	// Name is that of the delegation, if there is one.
	Name string `json:"name,omitzero"`
	// ParentName is that of a new delegation's parent, and SubjectName that of a subject that is a lead.
	ParentName  string `json:"parent_name,omitzero"`
	SubjectName string `json:"subject_name,omitzero"`
	// Actor names whoever the event is by, and SignedWith says if they signed it with a "key" or a "passkey".
	Actor      string `json:"actor,omitzero"`
	SignedWith string `json:"signed_with,omitzero"`
	// Cursor is the place after this entry, in a page that is in the log's order.
	Cursor string `json:"cursor,omitzero"`
	Event  Event  `json:"event"`
}

// Reference is the id of what the record has entries on, or an entry's index.
type Reference struct {
	ID string `json:"id"`
}

// Explanation is all that the record has under one id.
type Explanation struct {
	// Entries are oldest first: a decision and what overruled it, a stop and
	// its confirmation, or the steps of an approval.
	Entries []Entry `json:"entries"`
	// MoreEntries says that Entries or Causes lack some, since an id has too many.
	MoreEntries bool `json:"more_entries,omitzero"`
	// Causes are the entries behind a decision: the steps of its approvals, or the stop that refused it.
	Causes []Entry `json:"causes,omitempty"`
	// Calls are the latest decisions that name a request, a plan or a standing approval.
	Calls     []Entry `json:"calls,omitempty"`
	MoreCalls bool    `json:"more_calls,omitzero"`
	// Inspection is nil if the first entry has no delegation that is still kept.
	*api.Inspection
}

// ExportQuery asks for the first page of an export if it is zero.
type ExportQuery struct {
	From  int64 `json:"from,omitzero"`
	Until int64 `json:"until,omitzero"`
}

// ExportPage holds lines of an export. The last page ends in a checkpoint.
type ExportPage struct {
	Lines []Line       `json:"lines"`
	Next  *ExportQuery `json:"next,omitzero"`
}

// Line is one line of an export, or a receipt:
//
//	an entry          Index, Hash, Tree, Entry
//	a removed entry   Index, Hash, Tree
//	a checkpoint      Version, Checkpoint
//	a receipt         all of them but Tree, and Inclusion
type Line struct {
	Version int    `json:"version,omitzero"`
	Index   *int64 `json:"index,omitzero"`
	// Hash is the leaf's hash, and Tree the root's once that leaf was added.
	// They prove nothing, but place a change on its line.
	Hash string `json:"hash,omitzero"`
	Tree string `json:"tree,omitzero"`
	// Entry is an Event. These bytes are the leaf.
	Entry      jsontext.Value `json:"entry,omitzero"`
	Inclusion  []string       `json:"inclusion,omitempty"`
	Checkpoint string         `json:"checkpoint,omitzero"`
}

// HealthQuery asks for verifiers in order of name.
type HealthQuery struct {
	After string `json:"after,omitzero"`
}

// HealthPage is part of a list. Next, if set, is the following query's After.
type HealthPage struct {
	Verifiers []VerifierHealth `json:"verifiers"`
	Next      string           `json:"next,omitzero"`
	// OTLP is set if the record is sent to a collector.
	OTLP *OTLPHealth `json:"otlp,omitzero"`
}

// VerifierHealth is a verifier as the authority sees it.
type VerifierHealth struct {
	Name     string `json:"name"`
	Audience string `json:"audience"`
	// Instances counts the processes that may hold a lease, and Behind those of
	// them that have not acknowledged the last stop.
	Instances int `json:"instances"`
	Behind    int `json:"behind"`
	// LeaseAgeMillis is the longest that one of them has gone without a sync.
	LeaseAgeMillis int64 `json:"lease_age_ms"`
	LeaseMillis    int64 `json:"lease_ms"`
	// Tools sums up the verifier's latest decisions, which began at Since. The
	// busiest tool comes first.
	Tools []ToolHealth `json:"tools"`
	Since time.Time    `json:"since,omitzero"`
}

// ToolHealth sums up the checks of one tool. Calls that named none have Tool "".
type ToolHealth struct {
	Tool      string `json:"tool"`
	Calls     int    `json:"calls"`
	Denied    int    `json:"denied"`
	P50Micros int64  `json:"p50_micros"`
	P95Micros int64  `json:"p95_micros"`
	P99Micros int64  `json:"p99_micros"`
}
