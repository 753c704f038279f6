tier: write
tools:
  reader/send:
    onward: [notes/GET] # what the reader may call for whoever sends it work
    onward_ttl: 10m # and for how long, since a task outlasts the call that starts it
  reader/get_task: {}
  notes/GET: {}
