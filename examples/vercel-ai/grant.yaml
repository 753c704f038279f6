# The lead's ceiling. "host" is the verifier for tools in the agent's own process.
tools:
  host/read_note: {}
  host/write_note: {}
