package issuer

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
)

const (
	// maxRequestBytes bounds the body of one of Mandat's own operations.
	maxRequestBytes = 4 << 20
	// maxStrangerBytes is the most that such an operation reads from just any key.
	maxStrangerBytes = 32 << 10
)

// operation is a method of the authority, which decides what its caller may do.
type operation[In, Out any] func(context.Context, authority.Requester, In) (Out, error)

// route serves an operation to enrolled parties, once for each proof.
func route[In, Out any](s *Server, e *echo.Echo, r api.Route[In, Out], serve operation[In, Out]) {
	e.POST(r.Path, s.longIf(s.authority.Enrolled, r.Path, signed(s, r, func(ctx context.Context, by authority.Requester, in In) (out Out, err error) {
		// Anyone can make a key, and strangers must not fill the memory.
		if err := s.authority.Enrolled(ctx, by); err != nil {
			return out, err
		}
		proof := by.Spent[0]
		fresh, err := s.proofs.Use(ctx, proof.ID, proof.Until.Add(-dpop.Window))
		if err != nil {
			return out, err
		}
		if !fresh {
			return out, proof.Replayed()
		}
		return serve(ctx, by, in)
	})).echo)
}

// longIf finds out who sent a long body before next reads it.
func (s *Server) longIf(admit func(context.Context, authority.Requester) error, path string, next handlerFunc) handlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.ContentLength < 0 || r.ContentLength > maxStrangerBytes {
			by, err := s.authority.Prove(r, authority.Signed{Path: path, BodyUnread: true})
			if err == nil {
				err = admit(r.Context(), by)
			}
			if err != nil {
				return err
			}
		}
		return next(w, r)
	}
}

// gated serves an operation that agents or verifiers call, a few at a time.
func gated[In, Out any](s *Server, e *echo.Echo, g gate, r api.Route[In, Out], serve operation[In, Out]) {
	e.POST(r.Path, g.admit(s.longIf(s.authority.Known, r.Path, signed(s, r, serve))).echo)
}

// signed serves an operation to whoever signs its body.
func signed[In, Out any](s *Server, route api.Route[In, Out], serve operation[In, Out]) handlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		limitReading(w)
		body, err := api.ReadBody(r, "application/json", maxRequestBytes)
		if err != nil {
			return err
		}
		by, err := s.authority.Prove(r, authority.Signed{Path: route.Path, BodyHash: dpop.Hash(body), MustCoverBody: true})
		if err != nil {
			return err
		}
		var in In
		if err := json.Unmarshal(body, &in, json.RejectUnknownMembers(true)); err != nil {
			return api.InvalidRequest.Errorf("the request's JSON: %s", api.DescribeJSONError(err))
		}
		out, err := serve(r.Context(), by, in)
		if err != nil {
			return err
		}
		api.Write(w, http.StatusOK, out)
		return nil
	}
}
