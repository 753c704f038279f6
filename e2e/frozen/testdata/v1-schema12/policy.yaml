version: 1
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
