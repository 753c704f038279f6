package api

import "time"

// ConsolePath is where the console is, below the issuer's URL.
const ConsolePath = "/console"

// SignIn gives an operator a link that signs a browser in, once.
var SignIn = Route[SignInRequest, SignInLink]{"/v1/console/link"}

// SignInRequest may name a request or a plan for the link to lead to.
type SignInRequest struct {
	Approval string `json:"approval,omitzero"`
}

// SignInLink is a secret until it is used or expires.
type SignInLink struct {
	URL      string    `json:"url"`
	Operator string    `json:"operator"`
	Expires  time.Time `json:"expires"`
}
