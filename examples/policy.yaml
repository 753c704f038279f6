# mandat policy test examples/policy.yaml
# mandat serve --policy examples/policy.yaml
version: 1
rules:
  - name: no-deep-payments
    when: tool == "pay/transfer" && depth > 2
    verdict: deny
    message: payments are made at most two hops from the lead

  - name: large-transfer
    when: tool == "pay/transfer" && args.amount > 100
    verdict: ask
    approvers: [group:finance, operators]
    message: transfers over 100 need a person

  - name: low-reputation
    when: tier == "critical" && attributes.?reputation.orValue(1) < 0.5
    verdict: ask
    message: a registry rates this lead poorly

  - name: weekend-deploys
    when: tool == "ci/deploy" && now.getDayOfWeek("Europe/Paris") in [0, 6]
    verdict: defer
    message: deploys wait until Monday

  - name: page-size
    when: tool == "db/query" && args.?limit.orValue(1000) > 100
    verdict: modify
    set: {limit: "100"}

  - name: mail-needs-intent
    when: tool.startsWith("mail/") && intent == ""
    verdict: deny
    observe: true

tests:
  - {test: a small transfer, tool: pay/transfer, args: {amount: 100}, expect: allow}
  - {test: a large transfer, tool: pay/transfer, args: {amount: 100.01}, expect: ask, approvers: [group:finance, operators]}
  - {test: a lead with a poor score, tool: mail/send, attributes: {reputation: 0.2}, expect: ask}
  - {test: a transfer without an amount, tool: pay/transfer, expect: deny}
  - {test: a deploy on Saturday, tool: ci/deploy, now: 2027-01-02T12:00:00Z, expect: defer}
  - {test: a query without a limit, tool: db/query, args: {table: users}, expect: modify, modified: {table: users, limit: 100}}
  - {test: mail is only observed, tool: mail/send, expect: allow}
