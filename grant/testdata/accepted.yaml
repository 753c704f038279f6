# The grants that this package's tests use. e2e holds docs/grant.schema.json to each.
tools: {v/t: {args: {x: {}}}}
---
tools: {v/t: {args: {x: {equals: a}}}}
---
tools: {v/t: {args: {x: {equals: {b: [1, true], a: x}}}}}
---
tools: {v/t: {args: {x: {one_of: [1, "2", false]}}}}
---
tools: {v/t: {args: {x: {one_of: []}}}}
---
tools: {v/t: {args: {x: {equals: 9007199254740993}}}}
---
tools: {v/t: {args: {x: {none_of: [root, admin]}}}}
---
tools: {v/t: {args: {x: {none_of: [0]}}}}
---
tools: {v/t: {args: {x: {min: 0.1, max: 500}}}}
---
tools: {v/t: {args: {x: {max: 0}}}}
---
tools: {v/t: {args: {x: {max_length: 2}}}}
---
tools: {v/t: {args: {x: {prefix: ab, suffix: yz}}}}
---
tools: {v/t: {args: {x: {each: {max: 1}}}}}
---
tools: {v/t: {args: {x: {fields: {a: {max: 1}, b: {optional: true}}}}}}
---
tools: {v/t: {args: {x: {fields: {key: {max: 1, optional: true}, force: {absent: true}}, other_fields: allow}}}}
---
tools: {v/t: {args: {x: {path_under: [/w/app, /proj/]}}}}
---
tools: {v/t: {args: {x: {path_under: /}}}}
---
tools: {v/t: {args: {x: {path_under: ['D:\proj', 'D:\work', '\\host\share\dir']}}}}
---
tools: {v/t: {args: {x: {path_not_match: [.git, ".env*", "*.pem", café, first]}}}}
---
tools: {v/t: {args: {x: {url_under: ["https://api.example/v1/", "https://*.cdn.example", "http://[::1]:8080", "http://127.0.0.1"]}}}}
---
tools: {v/t: {args: {x: {email_domain: [Example.com]}}}}
---
tools: {v/t: {args: {x: {command: [git status, ls]}}}}
---
tools: {v/t: {args: {x: {command: [cat], path_not_match: [".env*"]}}}}
---
scope: [a]
tier: read
ttl: 1d12h
tools:
  files/read:
    args:
      path: {path_under: [/srv/é]}
      head: {max: 1500, optional: true}
    other_args: allow
    cost: {usd: head}
    approvals: 1
budget: {usd: 0.50}
period: 7d
---
tools: {v/t: {args: {x: {max: 5, nullable: true}}}}
---
tools: {v/t: {args: {x: {nullable: false}}}}
---
tools: {v/t: {args: {x: {each: {max: 1, nullable: true}}}}}
---
tools: {v/t: {args: {x: {fields: {a: {}}, nullable: true}}}}
---
tools: {v/t: {args: {x: {path_under: [docs, ./src/app/]}}}}
---
tools: {v/t: {args: {x: {path_under: .}}}}
---
tools: {v/t: {args: {x: {path_under: [docs, /w]}}}}
---
tools: {v/t: {args: {x: {command: [{run: git push, not: [--force, -f, "+*", ":*"]}, git push --force origin wip]}}}}
---
tools: {v/t: {args: {x: {command: {run: rm, not: "-[!i]*"}}}}}
---
tools: {v/t: {args: {x: {command: [ls, {run: psql, stdin: true}]}}}}
---
tools: {a/report: {onward: [b/pay, c/*], onward_ttl: 1h}, a/other: {onward: b/pay}, b/pay: {}}
---
tools: {a/pay: {approvals: 2, approvers: [subject, operators, "group:Paie et RH"]}, a/mail: {confirm: true, approvers: subject}}
