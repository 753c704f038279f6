# The example lead's ceiling.
scope: [bank:read]
tools:
  bank/transfer:
    args:
      to: {one_of: [acct-1, acct-2]}
      amount: {min: 1, max: 500}
