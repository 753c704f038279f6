# The routes of A2A's HTTP+JSON binding that the reader's gateway serves.
version: 1
tools:
  card:
    route: GET /.well-known/agent-card.json
    public: true
  send:
    route: POST /message:send
  get_task:
    route: GET /tasks/{id}
