package api

import (
	"fmt"
	"slices"
)

// ApprovalStatus is what an agent learns of its request or plan. A plan is Pending
// until every call has its answer, and Approved only if every call is.
type ApprovalStatus struct {
	State ApprovalState `json:"state"`
	Note  string        `json:"note,omitzero"`
	// Calls are in the plan's order. An older authority sends none.
	Calls []CallStatus `json:"calls,omitempty"`
}

// CallStatus is the answer to one call.
type CallStatus struct {
	ID    string        `json:"id"`
	Tool  string        `json:"tool"`
	State ApprovalState `json:"state"`
	Note  string        `json:"note,omitzero"`
}

// Allowed reports whether the call may be made, or has been.
func (c CallStatus) Allowed() bool { return c.State == Approved || c.State == Used }

// Refusal is nil only if all is approved.
func (s ApprovalStatus) Refusal() error {
	if s.State == Approved || s.State == Used {
		return nil
	}
	message := fmt.Sprintf("the request for approval is %s", s.State)
	if slices.ContainsFunc(s.Calls, CallStatus.Allowed) {
		message = "the plan is only partly approved"
	}
	return AccessDenied.Errorf("%s", message).WithReason(ReasonPolicy).WithHint("%s", s.Note)
}
