version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    usetesting:
      # Cleanup functions run after t.Context is cancelled, so they need another.
      context-background: false
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Named parameters document a callback even where it ignores them.
      - linters: [revive]
        text: "^unused-parameter:"
      - linters: [revive]
        text: "^exported: .*should have comment"
      # MCP has deprecated logging, and its older revisions still have it.
      - linters: [staticcheck]
        text: "^SA1019: .*the logging feature is deprecated"

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/nodgate/nodgate

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
