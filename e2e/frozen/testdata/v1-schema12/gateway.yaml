version: 1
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
