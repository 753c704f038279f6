package api

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
)

// WhoCan says what allows a tool.
var WhoCan = Route[WhoCanQuery, WhoCanReply]{"/v1/tools/who-can"}

// WhoCanQuery asks for the first page of every list, or with List for any page of that one.
type WhoCanQuery struct {
	Tool string `json:"tool"`
	// Tier is the tool's, which only its verifier knows. It leaves out the grants that end below.
	Tier grant.Tier `json:"tier,omitzero"`
	List string     `json:"list,omitzero"`
	// Group is the id of a ChainGroup, for the list of its delegations.
	Group string `json:"group,omitzero"`
	After string `json:"after,omitzero"`
	Limit int    `json:"limit,omitzero"`
}

// The lists of a WhoCanReply.
const (
	ListLeads       = "leads"
	ListPermissions = "permissions"
	ListChains      = "chains"
	ListStanding    = "standing"
	ListDelegations = "delegations"
)

// WhoCanReply has the lists that were asked for.
type WhoCanReply struct {
	Tool        string                    `json:"tool"`
	Leads       Listing[LeadAccess]       `json:"leads,omitzero"`
	Permissions Listing[PermissionAccess] `json:"permissions,omitzero"`
	// The count of Chains is of their delegations, not of the groups.
	Chains      Listing[ChainGroup] `json:"chains,omitzero"`
	Standing    Listing[Standing]   `json:"standing,omitzero"`
	Delegations Listing[Holder]     `json:"delegations,omitzero"`
}

// Listing is a page of a list. Next, if set, is the following query's After.
type Listing[T any] struct {
	Items []T    `json:"items"`
	Count int    `json:"count"` // of all pages
	Next  string `json:"next,omitzero"`
}

// Access is what one grant, under one lead, says of a tool.
type Access struct {
	Lead string `json:"lead"` // its name
	// Stopped says that the lead gets no new delegations until a resume.
	Stopped bool `json:"stopped,omitzero"`
	// Policy and RuleOfTwo say what may still refuse a call, or ask for approval.
	Policy    bool `json:"policy,omitzero"`
	RuleOfTwo bool `json:"rule_of_two,omitzero"`

	// Match is the tool's id, or the pattern that covers it, and Entry what the grant has under it.
	Match string         `json:"match"`
	Entry jsontext.Value `json:"entry,omitzero"`
	Tier  grant.Tier     `json:"tier"`
	// Limits are words for what every call must pass, and Cases for the alternatives, of which it must pass one.
	Limits []string   `json:"limits,omitempty"`
	Cases  [][]string `json:"cases,omitempty"`
	// Through lists the tools that may call this one onward for the holder.
	Through []string `json:"through,omitempty"`
}

// LeadAccess is a lead whose ceiling has the tool.
type LeadAccess struct {
	Access
	// Itself says that it may act with no user. Providers are those for whose users it may.
	Itself    bool     `json:"itself"`
	Providers []string `json:"providers,omitempty"`
	// NoSharedApprover says, in words, whose permissions share no approver with the lead, and so give no call that needs one.
	NoSharedApprover []string `json:"no_shared_approver,omitempty"`
}

// PermissionAccess is what a provider's permission gives under a lead. With
// neither a group nor a scope it is for everyone.
type PermissionAccess struct {
	Access
	Provider string `json:"provider"`
	Group    string `json:"group,omitzero"`
	Scope    string `json:"scope,omitzero"`
	// PerUser says that the access depends on a user's claims. The limits are then the
	// permission's alone, with no Entry, and the lead's apply too.
	PerUser bool `json:"per_user,omitzero"`
}

// ChainGroup is the live delegations with the same Access.
type ChainGroup struct {
	ID string `json:"id"`
	Access
	Count int `json:"count"`
	// For has the first few subjects. Any others make up the rest of Count.
	For []SubjectShare `json:"for"`
}

// SubjectShare counts a subject's delegations in a group, and names the oldest.
type SubjectShare struct {
	Holder
	Count int `json:"count"`
}

// Holder names a live delegation. It has no subject if its lead acts for itself.
type Holder struct {
	Delegation string `json:"delegation"`
	Name       string `json:"name"`
	Subject    string `json:"subject,omitzero"`
}
