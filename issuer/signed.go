package issuer

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/gate"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	// maxRequestBytes bounds the body of one of Mandat's own operations.
	maxRequestBytes = 4 << 20
	// maxHeldBytes is for the requests of which very many may be open.
	maxHeldBytes = 1 << 10
	// maxFetchBytes holds the longest token.
	maxFetchBytes = token.MaxBytes + 1<<10
)

// operation is a method of the authority, which decides what its caller may do.
type operation[In, Out any] func(context.Context, authority.Requester, In) (Out, error)

// gated is an operation that first waits for its sender's turn.
type gated[In, Out any] func(context.Context, gate.Sender, authority.Requester, In) (Out, error)

// signed serves an operation to whoever signs its body. It finds out whose
// request that is before it reads any of it.
func signed[In, Out any](
	s *Server, e *echo.Echo, route api.Route[In, Out], whose func(context.Context, did.DID) (gate.Sender, error), limit int64, serve gated[In, Out],
) {
	e.POST(route.Path, handlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		proof, err := s.gates.Prove(r, route.Path)
		if err != nil {
			return err
		}
		from, err := whose(r.Context(), proof.Signer)
		if err != nil {
			return err
		}
		if from.Owner == "" && intake.IsLong(r) && limit > intake.Short {
			return api.AccessDenied.Errorf("%s is neither enrolled nor an agent", proof.Signer)
		}
		body, release, err := s.gates.Read(w, r, from, "application/json", limit)
		defer release()
		if err != nil {
			return err
		}
		by, err := authority.Signed{BodyHash: dpop.Hash(body), MustCoverBody: true}.By(proof)
		if err != nil {
			return err
		}
		by.Trace = api.ParseTrace(r.Header[api.CallerTraceHeader]...)
		var in In
		if err := json.Unmarshal(body, &in, json.RejectUnknownMembers(true), strictjson.ShortLists); err != nil {
			return api.InvalidRequest.Errorf("the request's JSON: %s", api.DescribeJSONError(err))
		}
		out, err := serve(r.Context(), from, by, in)
		if err != nil {
			return err
		}
		api.Write(w, http.StatusOK, out)
		return nil
	}).echo)
}

// behind runs an operation in one of its sender's places.
func behind[In, Out any](g gate.Gate, serve operation[In, Out]) gated[In, Out] {
	return func(ctx context.Context, from gate.Sender, by authority.Requester, in In) (out Out, err error) {
		err = g.Pass(ctx, from.Owner, func() (err error) {
			out, err = serve(ctx, by, in)
			return err
		})
		return out, err
	}
}

// staffFirst lets operators and verifiers pass no gate. Anybody else waits for its refusal.
func staffFirst[In, Out any](g gate.Gate, serve operation[In, Out]) gated[In, Out] {
	return func(ctx context.Context, from gate.Sender, by authority.Requester, in In) (Out, error) {
		if from.Staff != "" {
			return serve(ctx, by, in)
		}
		return behind(g, serve)(ctx, from, by, in)
	}
}

// route serves an operation to enrolled parties and people, once for each proof.
func route[In, Out any](s *Server, e *echo.Echo, r api.Route[In, Out], serve operation[In, Out]) {
	once := func(ctx context.Context, by authority.Requester, in In) (out Out, err error) {
		// Anyone can make a key, and strangers must not fill the memory.
		if by, err = s.people.Admit(ctx, by); err != nil {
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
	}
	signed(s, e, r, s.gates.WhoseAmongStaff, maxRequestBytes, func(ctx context.Context, from gate.Sender, by authority.Requester, in In) (Out, error) {
		if from.Person {
			return behind(s.gates.People, once)(ctx, from, by, in)
		}
		return staffFirst(s.gates.Tokens, once)(ctx, from, by, in)
	})
}

// onBehalf counts a verifier's request against a token's lead, since it asks for all of them.
func (s *Server) onBehalf(ctx context.Context, from gate.Sender, compact string) gate.Sender {
	if from.Staff == api.Verifier {
		if t, _ := s.authority.Tokens.Unfetched.Open(ctx, compact, s.authority.Now()); t != nil { // the operation words the error
			from.Owner = t.Lead()
		}
	}
	return from
}

func (s *Server) supervise(ctx context.Context, from gate.Sender, by authority.Requester, request api.Supervision) (api.Ruling, error) {
	return behind(s.gates.Decisions, s.supervisor.Supervise)(ctx, s.onBehalf(ctx, from, request.Token), by, request)
}

func (s *Server) onward(ctx context.Context, from gate.Sender, by authority.Requester, request api.OnwardRequest) (api.OnwardReply, error) {
	return behind(s.gates.Tokens, s.supervisor.Onward)(ctx, s.onBehalf(ctx, from, request.Token), by, request)
}

// handOut may wait for a provider, so it takes none of the few places to work in.
func (s *Server) handOut(ctx context.Context, from gate.Sender, by authority.Requester, request api.HandOutRequest) (api.HandOutReply, error) {
	g := s.gates.Held
	if from.Staff != api.Verifier {
		g = s.gates.Tokens
	}
	return behind(g, s.links.HandOut)(ctx, s.onBehalf(ctx, from, request.Token), by, request)
}

func (s *Server) fetchGrant(ctx context.Context, from gate.Sender, by authority.Requester, request api.GrantRequest) (api.Verbatim, error) {
	return behind(s.gates.Tokens, s.authority.FetchGrant)(ctx, s.onBehalf(ctx, from, request.Token), by, request)
}

// watch takes a first look in a place to work, so that a crowd of watchers
// reaches the database a few at a time.
func (s *Server) watch(ctx context.Context, from gate.Sender, by authority.Requester, request api.WatchRequest) (api.WatchReply, error) {
	reply, err := behind(s.gates.Tokens, s.authority.Watch)(ctx, from, by, api.WatchRequest{Delegation: request.Delegation})
	if err != nil || !request.Wait || reply.State != api.Live {
		return reply, err
	}
	return behind(s.gates.Held, s.authority.Watch)(ctx, from, by, request)
}
