version: "2"

run:
  tests: true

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
    # Imports point left:
    #   did, grant, internal/wire/jws < internal/{token,dpop,api}, revocation < internal/wire/client < verify < sdk
    #   internal/{store,keys} < internal/{authority,ledger,supervise} < exchange < issuer < internal/cli
    # Each rule names a step and all those to its left, and denies the next step.
    depguard:
      rules:
        base:
          files: ["!$test", "**/did/*.go", "**/grant/*.go", "**/internal/wire/jws/*.go"]
          deny:
            - {pkg: github.com/mandat/mandat/internal/wire/token, desc: imports point left}
            - {pkg: github.com/mandat/mandat/internal/wire/dpop, desc: imports point left}
            - {pkg: github.com/mandat/mandat/internal/wire/api, desc: imports point left}
            - {pkg: github.com/mandat/mandat/revocation, desc: imports point left}
        wire:
          files: ["!$test", "**/did/*.go", "**/grant/*.go", "**/internal/{jws,token,dpop,api,credential}/*.go", "**/revocation/*.go"]
          deny:
            - {pkg: github.com/mandat/mandat/internal/wire/client, desc: imports point left}
        client:
          files: ["!$test", "**/did/*.go", "**/grant/*.go", "**/internal/{jws,token,dpop,api,credential,client}/*.go", "**/revocation/*.go"]
          deny:
            - {pkg: github.com/mandat/mandat/verify, desc: imports point left}
        verify:
          files: ["!$test", "**/did/*.go", "**/grant/*.go", "**/internal/{jws,token,dpop,api,credential,client}/*.go", "**/revocation/*.go", "**/verify/*.go"]
          deny:
            - {pkg: github.com/mandat/mandat/sdk, desc: imports point left}
        light:
          files: ["!$test", "**/did/*.go", "**/grant/*.go", "**/internal/{jws,token,dpop,api,credential,client}/*.go", "**/revocation/*.go", "**/verify/*.go", "**/sdk/*.go"]
          deny:
            - {pkg: github.com/ory, desc: &light agents and tool servers link none of the server}
            - {pkg: github.com/labstack, desc: *light}
            - {pkg: github.com/jackc, desc: *light}
            - {pkg: github.com/pressly, desc: *light}
            - {pkg: github.com/redis, desc: *light}
            - {pkg: github.com/prometheus, desc: *light}
            - {pkg: modernc.org, desc: *light}
            - {pkg: cel.dev, desc: *light}
            - {pkg: github.com/mandat/mandat/revocation/redis, desc: *light}
            - {pkg: github.com/mandat/mandat/internal/server/store, desc: *light}
            - {pkg: github.com/mandat/mandat/internal/server/keys, desc: *light}
            - {pkg: github.com/mandat/mandat/internal/server/authority, desc: *light}
            - {pkg: github.com/mandat/mandat/internal/server/ledger, desc: *light}
            - {pkg: github.com/mandat/mandat/internal/server/supervise, desc: *light}
            - {pkg: github.com/mandat/mandat/exchange, desc: *light}
            - {pkg: github.com/mandat/mandat/issuer, desc: *light}
            - {pkg: github.com/mandat/mandat/internal/cli$, desc: *light}
        records:
          files: ["!$test", "**/internal/{store,keys}/*.go"]
          deny:
            - {pkg: github.com/mandat/mandat/internal/server/authority, desc: imports point left}
            - {pkg: github.com/mandat/mandat/internal/server/ledger, desc: imports point left}
            - {pkg: github.com/mandat/mandat/internal/server/supervise, desc: imports point left}
        authority:
          files: ["!$test", "**/internal/{store,keys,authority,ledger,supervise}/*.go"]
          deny:
            - {pkg: github.com/mandat/mandat/exchange, desc: imports point left}
        exchange:
          files: ["!$test", "**/internal/{store,keys,authority,ledger,supervise}/*.go", "**/exchange/*.go"]
          deny:
            - {pkg: github.com/mandat/mandat/issuer, desc: imports point left}
        issuer:
          files: ["!$test", "**/internal/{store,keys,authority,ledger,supervise}/*.go", "**/exchange/*.go", "**/issuer/*.go"]
          deny:
            - {pkg: github.com/mandat/mandat/internal/cli$, desc: imports point left}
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
      - path: _test\.go$|^internal/test/testenv/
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
