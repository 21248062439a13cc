version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    staticcheck:
      dot-import-whitelist:
        - github.com/breakerd/breakerd/internal/incident
        - github.com/breakerd/breakerd/internal/testenv
        - github.com/breakerd/breakerd/internal/testfleet
    usestdlibvars:
      http-method: false
      http-status-code: false
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests import their helpers with a dot.
      - linters: [revive]
        text: dot-imports
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/breakerd/breakerd]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
