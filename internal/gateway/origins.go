package gateway

import (
	"net/http"
	"slices"
	"strings"
)

// exposed are the headers that a page may read. The star covers an API's own.
const exposed = "Mandat-Decision, Mandat-Approval, Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After, *"

// serveOrigins lets the pages of the listed origins call next, by CORS. With no
// list it does nothing. It never allows cookies, which the gateway removes.
//
// An MCP guard refuses every origin but its own, so hide keeps an allowed one from it.
func serveOrigins(allowed []string, next http.Handler, w http.ResponseWriter, r *http.Request, hide bool) {
	if len(allowed) == 0 {
		next.ServeHTTP(w, r)
		return
	}
	shared := sharing{ResponseWriter: w}
	if origin := r.Header["Origin"]; len(origin) == 1 && slices.Contains(allowed, origin[0]) {
		shared.origin = origin[0]
	}
	shared.mark() // for an answer that never calls WriteHeader
	if method := r.Header.Get("Access-Control-Request-Method"); shared.origin != "" && r.Method == http.MethodOptions && method != "" {
		// The check judges the call itself, so a listed origin may try any.
		w.Header().Set("Access-Control-Allow-Methods", method)
		w.Header()["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"]
		w.Header().Set("Access-Control-Allow-Private-Network", "true")
		w.Header().Set("Access-Control-Max-Age", "600")
		w.WriteHeader(http.StatusNoContent)
		return
	}
	if hide && shared.origin != "" {
		r.Header.Del("Origin")
	}
	next.ServeHTTP(shared, r)
}

// sharing puts the gateway's word on origins in the place of the upstream's.
type sharing struct {
	http.ResponseWriter
	origin string // empty unless it is allowed
}

func (s sharing) mark() {
	header := s.Header()
	for name := range header {
		if strings.HasPrefix(name, "Access-Control-") {
			delete(header, name)
		}
	}
	if !slices.Contains(header["Vary"], "Origin") {
		header.Add("Vary", "Origin")
	}
	if s.origin != "" {
		header.Set("Access-Control-Allow-Origin", s.origin)
		header.Set("Access-Control-Expose-Headers", exposed)
	}
}

func (s sharing) WriteHeader(status int) {
	s.mark()
	s.ResponseWriter.WriteHeader(status)
}

// Unwrap lets [http.ResponseController] flush and set deadlines.
func (s sharing) Unwrap() http.ResponseWriter { return s.ResponseWriter }
