version: 1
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
