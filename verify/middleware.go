package verify

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/token"
)

// RequireTier returns middleware that admits callers who hold all the scopes, and
// whose grant reaches the handler's tier. With no scopes it admits nobody. The
// handler gets its caller by [FromContext].
func (v *Verifier) RequireTier(tier grant.Tier, scopes ...string) func(http.Handler) http.Handler {
	return v.require(Call{Tier: cmp.Or(tier, grant.Critical), Scope: slices.Clone(scopes)})
}

// Require is [Verifier.RequireTier] for a handler that states no tier. PUT, PATCH
// and DELETE count as write, and any other method passes at every tier.
//
// Deprecated: an agent that was narrowed to read can POST through it. Use RequireTier.
func (v *Verifier) Require(scopes ...string) func(http.Handler) http.Handler {
	return v.require(Call{Scope: slices.Clone(scopes)})
}

func (v *Verifier) require(call Call) func(http.Handler) http.Handler {
	return v.Guard(func(*http.Request) (Call, error) { return call, nil })
}

// Guard returns middleware that checks the call that describe finds in a
// request. Describe runs only for an identified sender. If it reads the body it
// must put it back. Its error is shown to the caller: an [*Error] as it is, and
// any other as a refused argument.
func (v *Verifier) Guard(describe func(*http.Request) (Call, error)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			caller, err := v.decide(w, r, Call{}, func(t *token.Token) (Call, error) {
				if intake.IsLong(r) { // which is not worth reading only for the record
					if stopped := v.at.Stopped(t); stopped != nil {
						return Call{}, public(stopped)
					}
				}
				return describe(r)
			})
			if err != nil {
				WriteError(w, err)
				return
			}
			w.Header().Set(api.DecisionHeader, caller.Decision)
			next.ServeHTTP(w, r.WithContext(caller.Context()))
		})
	}
}
