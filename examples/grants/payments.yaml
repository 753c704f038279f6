# yaml-language-server: $schema=../../docs/grant.schema.json
# Pay two accounts at most 500 a time and 2000 a week, each time with approval.
ttl: 1h
depth: 1
tools:
  pay/get_*: {}
  pay/transfer:
    args:
      to: {one_of: [acct-1, acct-2]}
      amount: {min: 0.01, max: 500}
      currency: {equals: USD}
    cost: {usd: amount}
    approvals: 1
budget: {usd: 2000}
period: 7d
