version: "2"

run:
  tests: true
  relative-path-mode: cfg

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - gosec
    - intrange
    - makezero
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    # Each wing has one rule, which lists what it may import of Mandat. A folder
    # that is in no wing may import nothing. docs/architecture.md draws the wings.
    depguard:
      rules:
        no-wing:
          files:
            - "**"
            - "!$test"
            - "!${base-path}/{bench,cmd,did,e2e,examples,exchange,grant,issuer,revocation,sdk,verify}/**"
            - "!${base-path}/internal/{agent,audit,check,cli,demo,draft,gateway,metrics,server,setup,stop,sys,test,text,verifier,wire}/**"
          list-mode: strict
          allow: [nothing]
        # Text and sys are plumbing, and know nothing of Mandat.
        plumbing:
          files: ["!$test", "${base-path}/internal/{text,sys}/**"]
          list-mode: lax
          deny: &mandat [{pkg: github.com/mandat/mandat/, desc: this wing may not import it}]
          allow: [github.com/mandat/mandat/internal/text/, github.com/mandat/mandat/internal/sys/]
        # The public vocabulary.
        language:
          files: ["!$test", "${base-path}/{did,grant}/**", "${base-path}/revocation/*"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/internal/text/
        # The stop knows only entries.
        stop:
          files: ["!$test", "${base-path}/internal/stop/**"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/revocation$
        # What parties send each other, or keep in files.
        wire:
          files: ["!$test", "${base-path}/internal/wire/**"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/revocation$
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/stop
            - github.com/mandat/mandat/internal/wire/
        # The check can do no I/O.
        check:
          files: ["!$test", "${base-path}/internal/check/**"]
          list-mode: strict
          allow:
            - cmp
            - context
            - errors
            - fmt
            - slices
            - strings
            - time
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/internal/stop
            - github.com/mandat/mandat/internal/wire/api
            - github.com/mandat/mandat/internal/wire/dpop
            - github.com/mandat/mandat/internal/wire/event
            - github.com/mandat/mandat/internal/wire/token
        # A tool endpoint.
        verifier:
          files: ["!$test", "${base-path}/internal/verifier/**", "${base-path}/verify/*"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/revocation$
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/stop
            - github.com/mandat/mandat/internal/wire/
            - github.com/mandat/mandat/internal/check
            - github.com/mandat/mandat/internal/verifier
        # Redis and Prometheus, for those who want them.
        adapters:
          files: ["!$test", "${base-path}/revocation/redis/**", "${base-path}/verify/metrics/**", "${base-path}/internal/metrics/**"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/revocation$
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/stop
            - github.com/mandat/mandat/internal/wire/
            - github.com/mandat/mandat/internal/metrics
            - github.com/mandat/mandat/verify$
        # A gateway checks as any tool server does, through verify.
        gateway:
          files: ["!$test", "${base-path}/internal/gateway/**", "${base-path}/sdk/mandatmcp/**"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/revocation$
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/stop
            - github.com/mandat/mandat/internal/wire/
            - github.com/mandat/mandat/internal/gateway/
            - github.com/mandat/mandat/internal/metrics
            - github.com/mandat/mandat/internal/sys/
            - github.com/mandat/mandat/revocation/redis
            - github.com/mandat/mandat/verify
        # An agent decides nothing.
        agent:
          files: ["!$test", "${base-path}/internal/agent/**", "${base-path}/sdk/*"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/revocation$
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/stop
            - github.com/mandat/mandat/internal/wire/
            - github.com/mandat/mandat/internal/agent/
            - github.com/mandat/mandat/internal/sys/
            - github.com/mandat/mandat/sdk$
            - github.com/mandat/mandat/verify$
        # An auditor needs no server.
        audit:
          files: ["!$test", "${base-path}/internal/audit/**"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/revocation$
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/stop
            - github.com/mandat/mandat/internal/wire/
        # A draft needs no server either.
        draft:
          files: ["!$test", "${base-path}/internal/draft/**"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/wire/
            - github.com/mandat/mandat/internal/draft$
            - github.com/mandat/mandat/internal/agent/program$
            - github.com/mandat/mandat/internal/gateway/httpguard$
            - github.com/mandat/mandat/internal/gateway/toolsfile$
        # The authority.
        server:
          files: ["!$test", "${base-path}/internal/server/**", "${base-path}/exchange/**", "${base-path}/issuer/**"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/revocation$
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/stop
            - github.com/mandat/mandat/internal/wire/
            - github.com/mandat/mandat/exchange
            - github.com/mandat/mandat/internal/audit
            - github.com/mandat/mandat/internal/check
            - github.com/mandat/mandat/internal/metrics
            - github.com/mandat/mandat/internal/server/
            - github.com/mandat/mandat/internal/sys/
        # Init, doctor and why join a machine's agents, gateways and authority, and are no part of any.
        setup:
          files: ["!$test", "${base-path}/internal/setup/**"]
          list-mode: lax
          deny: *mandat
          allow:
            - github.com/mandat/mandat/did
            - github.com/mandat/mandat/grant
            - github.com/mandat/mandat/sdk$
            - github.com/mandat/mandat/internal/text/
            - github.com/mandat/mandat/internal/wire/
            - github.com/mandat/mandat/internal/sys/
            - github.com/mandat/mandat/internal/agent/
            - github.com/mandat/mandat/internal/draft
            - github.com/mandat/mandat/internal/gateway
            - github.com/mandat/mandat/internal/setup/
            - github.com/mandat/mandat/internal/server/datadir$
        # Programs put the wings together.
        programs:
          files: ["!$test", "${base-path}/{bench,cmd,sdk/mandattest,internal/cli,internal/demo}/**"]
          deny: [{pkg: github.com/mandat/mandat/internal/test/, desc: only tests may}]
        tests:
          files: ["!$test", "${base-path}/{e2e,internal/test}/**"]
          deny: [{pkg: github.com/mandat/mandat/internal/cli, desc: tests run the program}]
        examples:
          files: ["${base-path}/examples/**"]
          deny: [{pkg: github.com/mandat/mandat/internal/, desc: users cannot}]
        # What agents and tool servers link. A new library here is one that they all get.
        light:
          files:
            - "!$test"
            - "${base-path}/{did,grant,revocation,sdk,sdk/mandatmcp,verify}/*"
            - "${base-path}/internal/{stop,sys,text,verifier,wire}/**"
            - "${base-path}/internal/gateway/*/**"
            - "!${base-path}/internal/{sys/daemon,sys/wholefile,gateway/httpguard,wire/webauthn}/**" # which neither links
          list-mode: strict
          allow:
            - $gostd
            - github.com/mandat/mandat/
            - filippo.io/edwards25519
            - github.com/go-json-experiment/json
            - github.com/hashicorp/golang-lru/v2
            - github.com/mr-tron/base58
            - github.com/shopspring/decimal
            - go.yaml.in/yaml/v3
            - golang.org/x/
            - mvdan.cc/sh/v3/syntax
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors
        - G304 # opening the file that a user names is the job
    nolintlint:
      allow-unused: true
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: file-length-limit
          arguments: [{max: 400}]

  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
    rules:
      # Tests run programs, read files and make up keys.
      - path: _test\.go$|^internal/test/(testenv|softkey)/
        linters: [gosec]
      - path: _test\.go$
        linters: [bodyclose]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mandat/mandat]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
