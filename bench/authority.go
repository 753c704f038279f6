package main

import (
	"crypto/rand"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

// authority is "mandat serve" with its defaults, but for the limits on one lead.
type authority struct {
	*process
	run      *run
	data     string
	records  records
	operator *client.Client
	// databaseCPU is nil for SQLite, and for a Postgres on another machine.
	databaseCPU func() time.Duration
}

// serve starts an authority whose log already holds some live stops.
func (r *run) serve(stops int) *authority {
	address, secret := freeAddress(), rand.Text()+rand.Text()
	a := &authority{run: r, data: filepath.Join(r.dir, "data")}
	config := issuer.Config{URL: "http://" + address, DataDir: a.data, Postgres: r.newDatabase(), Secret: []byte(secret)}
	config.Logger = slog.New(slog.DiscardHandler)
	ok(must(issuer.Open(r.ctx, config)).Close())
	a.records = r.openRecords(config)
	if config.Postgres != "" {
		a.databaseCPU = postgresCPU(a.records.db)
	}
	a.records.addStops(stops)
	a.process = r.start("mandat", address, []string{"MANDAT_SECRET=" + secret, "MANDAT_POSTGRES=" + config.Postgres},
		"serve", "--data", a.data, "--listen", address, "--max-delegations", "100000000", "--max-delegation-rate", "1000000")
	own := must(credential.Load(filepath.Join(a.data, "operator.json")))
	a.operator = must(client.New(own.Issuer, own.Key, client.Options{}))
	must(client.Call(r.ctx, a.operator, api.Parties, api.PartyQuery{Kind: api.Operator}))
	return a
}

func (a *authority) enrol(e api.Enrolment) did.Key {
	key := did.NewKey()
	e.DID = key.DID()
	must(client.Call(a.run.ctx, a.operator, api.Enrol, e))
	return key
}

// addVerifier returns the path of a new verifier's credential.
func (a *authority) addVerifier(name, audience string) string {
	key := a.enrol(api.Enrolment{Kind: api.Verifier, Name: name, Audience: audience})
	path := filepath.Join(a.run.dir, name+".json")
	ok(credential.Credential{Issuer: a.operator.Issuer, Key: key}.Save(path))
	return path
}

func (a *authority) verifier(config verify.Config) *verify.Verifier {
	v := must(verify.New(a.run.ctx, config))
	a.run.cleanup(func() { _ = v.Close() })
	return v
}

// catchUp waits until the sequencer has added every event to the log.
func (a *authority) catchUp() {
	a.run.await("the log has caught up", func() bool {
		resp, err := http.Get(a.operator.Issuer + "/metrics")
		ok(err)
		defer resp.Body.Close()
		return strings.Contains(string(must(io.ReadAll(resp.Body))), "\nmandat_authority_log_queue 0\n")
	})
}

func (a *authority) revoke(delegation string) api.Stop {
	return must(client.Call(a.run.ctx, a.operator, api.Revoke, api.StopRequest{Target: api.Target{Name: delegation}}))
}

// agent holds a key and one token.
type agent struct {
	run                          *run
	client                       *client.Client
	delegation, token, tokenHash string
	refreshToken                 string
}

// lead enrols a lead with a grant in JSON.
func (a *authority) lead(grant string) *agent { return a.leadNamed("lead", grant) }

func (a *authority) leadNamed(name, grant string) *agent {
	key := a.enrol(api.Enrolment{Kind: api.Lead, Name: name, Grant: []byte(grant)})
	return (&agent{run: a.run, client: a.operator.As(key)}).root()
}

// root returns a lead with a new root delegation.
func (a *agent) root() *agent {
	return a.holding(a.client, url.Values{"grant_type": {api.GrantClientCredentials}})
}

// delegate makes a child with a new key and its consent. narrower is JSON
// members of a grant, each with a comma before it.
func (a *agent) delegate(narrower string) *agent {
	key := did.NewKey()
	return a.holding(a.client.As(key), url.Values{
		"grant_type":            {api.GrantTokenExchange},
		"subject_token":         {a.token},
		"subject_token_type":    {api.TypeAccessToken},
		"actor_token":           {must(token.SignConsent(key, a.client.Issuer, a.client.Key.DID(), time.Now()))},
		"actor_token_type":      {api.TypeJWT},
		"authorization_details": {`[{"type":"mandat","name":"worker"` + narrower + `}]`},
	})
}

func (a *agent) holding(holder *client.Client, form url.Values) *agent {
	reply := must(a.client.Token(a.run.ctx, form))
	return &agent{a.run, holder, reply.Delegation, reply.AccessToken, dpop.Hash([]byte(reply.AccessToken)), reply.RefreshToken}
}

// request returns a POST with a fresh proof that covers the body, as the SDKs send.
func (a *agent) request(target, body string) *http.Request {
	r := must(http.NewRequestWithContext(a.run.ctx, http.MethodPost, target, strings.NewReader(body)))
	signed := dpop.Request{Method: r.Method, URL: target, TokenHash: a.tokenHash, BodyHash: dpop.Hash([]byte(body))}
	r.Header.Set("Authorization", "DPoP "+a.token)
	r.Header.Set("DPoP", must(a.client.Prover.Prove(signed, time.Now())))
	r.Header.Set("Content-Type", "application/json")
	return r
}

// below returns an agent some hops further down.
func (a *agent) below(hops int) *agent {
	for range hops {
		a = a.delegate("")
	}
	return a
}

// children makes sub-agents that inherit the grant.
func (a *agent) children(count int) []*agent {
	made := make([]*agent, count)
	parallel(clients, count, func(i int) { made[i] = a.delegate("") })
	return made
}
