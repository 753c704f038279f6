# The lead's ceiling. "host" is the verifier for tools in the agent's own process.
tools: [host/research, host/write, host/read_note, host/write_report]
