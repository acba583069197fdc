version: "2"
run:
  build-tags: [large, netgo, osusergo]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprintf, fmt.Fprintln]
  exclusions:
    rules:
      # Nothing is lost when closing what was only read fails.
      - linters: [errcheck]
        source: '^\s*defer \S+\.Close\('
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kerf-gpu/kerf]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
