version: 1
verifiers:
  files: {did: "did:key:z6MkrMnBuPeWYfkSfvfUrZiEzy9Bk449JnA77kj2BFiWxSpz", audience: "https://files.example", accept_bearer: true}
leads:
  desk: {did: "did:key:z6Mkq8E6z1oUHkK2X37JpMhLaFNSsTDxnffRJRQxP6YEHRmm", users_only: true, attributes: {score: 0.4, team: docs, vetted: true}, grant_file: desk.yaml}
  assistants: {sign_in: true, grant: {tools: [files/read]}}
  builder: {workload: corp, claims: {sub: builder}, grant: {tools: [files/read]}}
