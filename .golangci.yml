version: "2"
run:
  timeout: 20m
  allow-serial-runners: true
  build-tags: [argocd, argorollouts, flux, kapp, kappcontroller, peers]
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, lll, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/driftmend/driftmend]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
