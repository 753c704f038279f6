version: 1
leads: [policed]
rules:
  - {name: cap, when: 'tool == "host/book"', verdict: modify, set: {seats: "2"}}
