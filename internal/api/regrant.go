package api

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/did"
)

// Regrant is an operator's route that replaces a lead's ceiling.
var Regrant = Route[RegrantRequest, RegrantReply]{"/v1/parties/regrant"}

// RegrantRequest gives a lead a new ceiling, with the defaults of an enrolment.
type RegrantRequest struct {
	Lead  did.DID        `json:"lead"`
	Grant jsontext.Value `json:"grant"`
}

// RegrantReply lists the roots that held more than the new ceiling. They are
// stopped, with all below them.
type RegrantReply struct {
	Stopped []Halt `json:"stopped"`
}
