package frozen

import (
	"fmt"
	"strings"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
)

const madeUpSecret = "guards-nothing"

// typedFiles are those that people write.
var typedFiles = map[string]string{
	"made-up.secret": madeUpSecret + "\n",
	"mandat.yaml": `version: 1
providers:
  - name: corp
    issuer: https://login.example
    audience: mandat
    audience_claim: aud
    groups_claim: [groups, realm_access.roles]
    required_claims: {aud: [mandat]}
    client_id: mandat
    client_secret_file: made-up.secret
    scopes: [openid, profile]
    skip_userinfo: true
    operators: [{group: sre, roles: [on-call]}]
    group_approvers: true
    sum: exact
    outlive_token: 1d
    leads: [desk, assistants]
    permissions:
      - {group: staff, grant: {tools: [files/*]}}
  - name: partner
    issuer: https://partner.example
    audience: mandat
    discovery_token_file: made-up.secret
    signals: {issuer: "https://signals.example", audience: "https://authority.example", jwks_uri: "https://signals.example/jwks"}
    leads: [desk]
    permissions:
      - {scope: files, grant: {tools: {files/read: {args: {path: {path_under: ["/home/${user.sub}"]}}}}}}
sign_in: {lead: assistants, bearer: true, redirect_uris: ["https://app.example/back"], client_metadata_hosts: [app.example]}
connections:
  hub:
    authorize_url: https://hub.example/authorize
    token_url: https://hub.example/token
    token_endpoint_auth_method: client_secret_post
    client_id: app
    client_secret_file: made-up.secret
    scopes: [repo]
    verifiers: [files]
approvals: {expire: 7d, passkeys: required}
`,
	"policy.yaml": `version: 1
leads: [desk]
rules:
  - name: trust
    when: tool == "files/wipe" && attributes.score < 0.5 && "staff" in groups && !bearer
    verdict: deny
  - name: contracts
    when: tool == "files/sign"
    verdict: ask
    approvers: [group:legal]
tests:
  - {lead: desk, tool: files/wipe, attributes: {score: 0.4}, groups: [staff], bearer: false, expect: deny}
  - {lead: desk, tool: files/sign, expect: ask, approvers: [group:legal]}
`,
	"desk.yaml": `tools:
  files/wipe: {}
  files/sign: {}
  files/send: {approvals: 1, approvers: [subject]}
  files/post: {approvals: 1, approvers: [subject]}
  files/order: {onward: [files/wipe], onward_ttl: 1h}
  files/run:
    cases:
      - args:
          command: {command: [{run: git push, not: [--force]}]}
          note: {prefix: a, nullable: true}
      - confirm: true
`,
	"tools.yaml": `version: 1
reads:
  {escaped_slash: text, semicolon: text, query_semicolon: text, field_names: standard, double_slash: kept, backslash: text, decoded: once, body: labelled}
tools:
  card: {route: GET /card, public: true}
  look:
    definition: sha256:` + pin("a") + `
    other_definitions: [sha256:` + pin("b") + `]
`,
	"gateway.yaml": `version: 1
origins: ["https://app.example"]
servers:
  api:
    as: files.json
    http: https://api.example
    headers: {Authorization: {file: made-up.secret, verbatim: true}, X-Key: {env: KEY}, X-Team: docs}
    tools: tools.yaml
    journal: journal.jsonl
    max_body: 1024
    require_body_hash: true
  remote: {as: remote.json, mcp: "https://mcp.example", ca: ca.pem, connection: hub, origins: []}
  local: {as: local.json, command: [server, stdio], dir: work, env: {MODE: safe}, roots: true, max_processes: 2, connection: hub, connection_env: TOKEN}
`,
}

func pin(digit string) string { return strings.Repeat(digit, 64) }

const roster = `version: 1
verifiers:
  files: {did: %q, audience: "https://files.example", accept_bearer: true}
leads:
  desk: {did: %q, users_only: true, attributes: {score: 0.4, team: docs, vetted: true}, grant_file: desk.yaml}
  assistants: {sign_in: true, grant: {tools: [files/read]}}
  builder: {workload: corp, claims: {sub: builder}, grant: {tools: [files/read]}}
`

func (s *site) freezeSettings() {
	_, files := s.load("files.json")
	desk := credential.Credential{Issuer: issuerURL, Key: did.NewKey()}
	s.write("desk.json", desk.Marshal())
	s.write("builder.json", credential.Credential{Issuer: issuerURL, TokenFile: "builder.token", Lead: "builder"}.Marshal())
	s.write("parties.yaml", fmt.Appendf(nil, roster, files.Key.DID(), desk.Key.DID()))
	s.mandat("apply", "-f", s.path("parties.yaml"))
}

// useSettings needs the real clock.
func (s *site) useSettings() {
	t := s.t
	s.has(s.mandat("apply", "-f", s.path("parties.yaml"), "--dry-run"), "no changes")
	s.mandat("policy", "test", s.path("policy.yaml"))

	t.Chdir(s.dir)
	s.write("builder.token", []byte(s.tokenOf("builder")))
	must(must(sdk.Load("builder.json"))(t).Token(t.Context()))(t)

	gateway := must(configfile.Load(s.path("gateway.yaml")))(t)
	for _, server := range gateway.Servers {
		ok(t, server.Problem)
	}
	tools := must(toolsfile.Load(gateway.Servers["api"].Tools))(t)
	card, _, err := tools.Match("GET", "/card")
	if look := tools.Tools["look"]; err != nil || !tools.Tools[card].Public || !look.Admits("sha256:"+pin("b")) || look.Admits("sha256:"+pin("c")) {
		t.Errorf("the tools file: %+v, %v", tools, err)
	}
	if local := gateway.Servers["local"]; local.Dir != s.path("work") || local.ConnectionEnv != "TOKEN" || !local.Roots || *local.MaxProcesses != 2 {
		t.Errorf("the gateway's file: %+v", local)
	}
}
