package authority_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/rotating"
	"github.com/mandat/mandat/internal/wire/api"
)

const hostID = "some-host"

// acceptBearers lets "files" accept bearers or not.
func (w *world) acceptBearers(accept bool) {
	w.t.Helper()
	files := api.Enrolment{Kind: api.Verifier, Name: "files", DID: w.files.DID, Audience: "https://files.example", AcceptBearer: accept}
	_, err := w.Apply(w.t.Context(), w.admin, api.Roster{Parties: []api.Enrolment{files}})
	w.ok(err)
}

// withBearers adds the lead "hosts", whose ceiling also has the verifier "pay".
func withBearers(test func(*testing.T, *world)) func(*testing.T, *world) {
	return func(t *testing.T, w *world) {
		w.acceptBearers(true)
		for _, e := range []api.Enrolment{
			{Kind: api.Verifier, Name: "pay", DID: stranger().DID, Audience: "https://pay.example"},
			{Kind: api.Lead, Name: "hosts", SignIn: true, Grant: []byte(`{"audience":["files","pay"],"scope":["read","write"]}`)},
		} {
			_, err := w.Enrol(t.Context(), w.admin, e)
			w.ok(err)
		}
		test(t, w)
	}
}

func (w *world) bearerFor(resources ...string) (api.TokenReply, error) {
	permission, err := grant.Parse([]byte(`{audience: [files, pay], scope: [read, write]}`))
	w.ok(err)
	alice := &provider.Identity{Provider: "corp", Sub: "alice", Subject: "corp:alice", Issued: w.Now()}
	return w.RootForSignIn(w.t.Context(), authority.Requester{}, authority.SignIn{
		Lead: "hosts", User: &provider.User{Identity: alice, Permissions: []grant.Request{permission}},
		Ask: authority.Ask{Resources: resources}, Mandate: api.MandateID.New(w.Now()), Bearer: true, Client: hostID,
	})
}

func (w *world) bearer() api.TokenReply {
	w.t.Helper()
	reply, err := w.bearerFor("https://files.example/mcp")
	w.ok(err)
	return reply
}

func (w *world) refreshBearer(held api.TokenReply) (api.TokenReply, error) {
	return w.RefreshBearer(w.t.Context(), held.RefreshToken, hostID, authority.Ask{})
}

func (w *world) rotated(held api.TokenReply) api.TokenReply {
	w.t.Helper()
	next, err := w.refreshBearer(held)
	if w.ok(err); next.RefreshToken == held.RefreshToken || !w.isActive(next) {
		w.t.Fatal("a refresh gave the same refresh token, or a dead access token")
	}
	return next
}

func (w *world) wantSignInAgain(held api.TokenReply, text string) {
	w.t.Helper()
	_, err := w.refreshBearer(held)
	w.refused(err, api.InvalidGrant, text)
}

func (w *world) isActive(held api.TokenReply) bool {
	w.t.Helper()
	active, err := w.Active(w.t.Context(), w.files, held.AccessToken)
	w.ok(err)
	return active
}

func (w *world) outwaitGrace() { w.ahead.Add(int64(rotating.Grace + time.Second)) }

func TestBearers(t *testing.T) {
	tests := map[string]func(*testing.T, *world){
		"one is for one verifier that accepts it, while both switches are on": func(t *testing.T, w *world) {
			_, err := w.bearerFor()
			w.refused(err, api.InvalidGrant, "exactly one verifier")
			_, err = w.bearerFor("https://pay.example")
			w.refused(err, api.InvalidGrant, `"pay" accepts no bearer`)

			held := w.bearer()
			opened := w.token(hop{reply: held})
			if held.TokenType != "Bearer" || !opened.Bearer() || opened.Grant.Depth() != 0 || held.ExpiresIn != 270 {
				t.Errorf("got %s for %d s, of depth %d", held.TokenType, held.ExpiresIn, opened.Grant.Depth())
			}
			_, err = w.RefreshBearer(t.Context(), held.RefreshToken, hostID, authority.Ask{Resources: []string{"https://pay.example"}})
			w.refused(err, api.InvalidTarget, "pay")
			w.outwaitGrace() // a refused refresh spends nothing
			held, err = w.RefreshBearer(t.Context(), held.RefreshToken, hostID, authority.Ask{Grant: grant.Request{}.WithScope("read", "offline_access")})
			if w.ok(err); strings.Join(w.token(hop{reply: held}).Grant.Scope(), " ") != "read" {
				t.Error("the refresh did not narrow")
			}

			off := *w
			off.noBearers = true
			off.replica().wantSignInAgain(held, "gives no bearer")
			w.acceptBearers(false)
			files, err := w.Verifier(t.Context(), w.files)
			w.ok(err)
			_, err = w.CallerAt(t.Context(), files, held.AccessToken, "")
			w.refused(err, api.InvalidRequest, "for the verifier")
			if w.wantSignInAgain(held, "accepts no bearer"); w.isActive(held) {
				t.Error("it is active at a verifier that accepts none")
			}
		},
		"racers at two replicas each get a token that goes on working": func(t *testing.T, w *world) {
			first, replicas := w.bearer(), []*world{w, w.replica()}
			w.outwaitGrace()
			racers := make([]api.TokenReply, 8)
			var racing sync.WaitGroup
			for i := range racers {
				racing.Go(func() {
					var err error
					if racers[i], err = replicas[i%2].refreshBearer(first); err != nil {
						t.Error(err)
					}
				})
			}
			racing.Wait()
			racers[0] = w.rotated(racers[0]) // one is a turn ahead when the slowest arrives
			racers = slices.Concat(racers, []api.TokenReply{w.rotated(first)})
			w.outwaitGrace()
			for i := range racers {
				racers[i] = replicas[i%2].rotated(racers[i])
			}
			w.outwaitGrace()
			kept := w.rotated(racers[3])
			w.outwaitGrace()
			if w.wantSignInAgain(racers[4], "used again"); w.isActive(kept) {
				t.Error("two holders went on side by side")
			}
		},
		"reuse after the grace ends the sign-in, however old the token": func(t *testing.T, w *world) {
			first, other := w.bearer(), w.bearer()
			last := first
			for range 3 {
				last = w.rotated(last)
				w.outwaitGrace()
			}
			row, err := w.Store.Read(t.Context()).Bearer(last.Delegation)
			if w.ok(err); strings.Count(row.Turns, "serial") != 2 {
				t.Errorf("the row keeps %s", row.Turns)
			}
			w.replica().wantSignInAgain(first, "used again")
			w.wantSignInAgain(last, "sign in again")
			if w.isActive(last) || !w.isActive(other) {
				t.Error("the stop did not hit exactly that sign-in")
			}
		},
		"a made-up token, or another client's, ends nothing": func(t *testing.T, w *world) {
			spent := w.bearer()
			held, other := w.rotated(spent), w.bearer()
			w.outwaitGrace()
			madeUp := []string{"mrb1_", strings.Replace(other.RefreshToken, other.Delegation, held.Delegation, 1), strings.Replace(spent.RefreshToken, "_0_", "_00_", 1)}
			for i := range len(spent.RefreshToken) {
				changed := []byte(spent.RefreshToken)
				changed[i] ^= 1
				madeUp = append(madeUp, string(changed))
			}
			for _, text := range madeUp {
				w.wantSignInAgain(api.TokenReply{RefreshToken: text}, "unknown")
				w.ok(w.EndBearer(t.Context(), text, hostID))
			}
			_, err := w.RefreshBearer(t.Context(), spent.RefreshToken, "another", authority.Ask{})
			w.refused(err, api.InvalidGrant, "another client_id")
			w.refused(w.EndBearer(t.Context(), held.AccessToken, "another"), api.InvalidGrant, "another client_id")
			w.grow("lead")
			w.ok(w.EndBearer(t.Context(), w.hops["lead"].reply.AccessToken, ""))
			w.wantLive("lead")
			w.rotated(held)
		},
		"either token signs out, but not an expired one": func(t *testing.T, w *world) {
			a, b, c := w.bearer(), w.bearer(), w.bearer()
			w.ok(w.EndBearer(t.Context(), a.AccessToken, hostID))
			w.ok(w.EndBearer(t.Context(), b.RefreshToken, ""))
			w.ok(w.EndBearer(t.Context(), b.RefreshToken, ""))
			w.wantSignInAgain(a, "sign in again")
			w.wantSignInAgain(b, "sign in again")
			w.ahead.Add(int64(6 * time.Minute))
			w.ok(w.EndBearer(t.Context(), c.AccessToken, hostID))
			c = w.rotated(c)
			w.ahead.Add(int64(100 * 24 * time.Hour))
			w.wantSignInAgain(c, "sign in again")
		},
	}
	for name, test := range tests {
		tests[name] = withBearers(test)
	}
	onBothDatabases(t, tests)
}
