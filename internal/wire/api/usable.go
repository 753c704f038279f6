package api

import "github.com/mandat/mandat/grant"

// Usable tells a token's holder which tools are worth showing to its model.
var Usable = Route[UsableRequest, UsableReply]{"/v1/grants/usable"}

// UsableRequest lists the tools that an agent has.
type UsableRequest struct {
	Token string       `json:"token"`
	Tools []TieredTool `json:"tools"`
}

// TieredTool is "VERIFIER/TOOL", or just "TOOL" for the host's. With no tier it is critical.
type TieredTool struct {
	Tool string     `json:"tool"`
	Tier grant.Tier `json:"tier,omitzero"`
}

// UsableReply names those for which the grant could allow some call, as the request did.
type UsableReply struct {
	Tools []string `json:"tools"`
}
