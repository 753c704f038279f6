package verify

import (
	"net/http"
	"slices"
)

// Require returns middleware that admits callers who hold all the scopes. With
// no scopes it admits nobody. The handler gets its caller by [FromContext].
func (v *Verifier) Require(scopes ...string) func(http.Handler) http.Handler {
	call := Call{Scope: slices.Clone(scopes)}
	return v.Guard(func(*http.Request) (Call, error) { return call, nil })
}

// Guard returns middleware that checks the call that describe finds in a
// request. Describe runs only for an identified sender. If it reads the body it
// must put it back. Its error is shown to the caller: an [*Error] as it is, and
// any other as a refused argument.
func (v *Verifier) Guard(describe func(*http.Request) (Call, error)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			caller, err := v.decide(r, func() (Call, error) { return describe(r) }, readBody{})
			if err != nil {
				WriteError(w, err)
				return
			}
			w.Header().Set("Mandat-Decision", caller.Decision)
			next.ServeHTTP(w, r.WithContext(caller.Context()))
		})
	}
}
