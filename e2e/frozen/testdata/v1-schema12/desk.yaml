tools:
  files/wipe: {}
  files/sign: {}
  files/send: {approvals: 1, approvers: [subject]}
  files/post: {approvals: 1, approvers: [subject]}
  files/order: {onward: [files/wipe], onward_ttl: 1h}
  files/run:
    cases:
      - args:
          command: {command: [{run: git push, not: [--force]}]}
          note: {prefix: a, nullable: true}
      - confirm: true
