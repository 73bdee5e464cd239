version: "3"

tasks:
  default:
    desc: List the tasks
    silent: true
    cmds: [task --list]

  build:
    desc: Build bin/driftmend
    env: {CGO_ENABLED: "0"}
    cmds: [go build -trimpath -o bin/driftmend ./runner/cmd/driftmend]

  image:
    desc: Build the image into dist/, or push it with PUSH=registry.example.com/driftmend
    cmds:
      - go run ./jobs/internal/pack image -push={{.PUSH | default "" | q}} -version={{.VERSION | default "" | q}} -platforms={{.PLATFORMS | default "" | q}}

  release:
    desc: Build the archives, their SBOMs, the chart, the checksums and a krew manifest into dist/
    cmds:
      - go run ./jobs/internal/pack release -version={{.VERSION | default "" | q}} -platforms={{.PLATFORMS | default "" | q}} -download-url={{.DOWNLOAD_URL | default "" | q}}

  publish:
    desc: Build a release, push its image and chart to PUSH, and sign everything with SIGN_WITH
    cmds:
      - go run ./jobs/internal/pack publish -push={{.PUSH | default "" | q}} -sign-with={{.SIGN_WITH | default "" | q}} -version={{.VERSION | default "" | q}} -platforms={{.PLATFORMS | default "" | q}} -download-url={{.DOWNLOAD_URL | default "" | q}}

  demo:
    desc: Break a throwaway cluster in three ways, and heal it
    cmds: [go run ./tests/demo]

  test:
    desc: Run every test
    cmds: ["go test ./... {{.CLI_ARGS}}"]

  test:unit:
    desc: Run the tests that need no cluster
    cmds: ["go test ./checks/... ./runner/... ./jobs/... {{.CLI_ARGS}}"]

  test:upgrade:
    desc: Hold today's ledger, roles and chart to the last release
    cmds: ["go test ./tests/upgrade {{.CLI_ARGS}}"]

  benchmark:
    desc: Measure a run against a large throwaway cluster
    cmds: ["go run ./tests/benchmark {{.CLI_ARGS}}"]

  faults:
    desc: Run a thousand schedules of injected faults
    cmds:
      - go test ./tests/faults -timeout 0 -schedules 1000 -parallel 16
      - go test ./tests/fallback -timeout 0 -run Schedules -schedules 100 -parallel 16

  fuzz:
    desc: Run every fuzz test for 30 seconds, or for FUZZTIME
    cmds:
      - |
        grep -roE --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' checks runner jobs tests | while IFS=': ' read -r file _ name; do
          go test "./${file%/*}" -run '^$' -fuzz "^$name\$" -fuzzminimizetime 10x -fuzztime {{.FUZZTIME | default "30s" | q}} </dev/null || exit 1
        done

  vuln:
    desc: Look for known vulnerabilities in the code that is called
    cmds: ["go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 {{.CLI_ARGS}} ./..."]

  lint:
    desc: Run golangci-lint and go vet
    cmds: [golangci-lint run ./..., "go vet -tags argocd,argorollouts,flux,kapp,kappcontroller,peers ./..."]

  generate:
    desc: Write the generated files again
    cmds: [go generate ./...]

  ci:
    desc: Run all that CI runs
    cmds: [.ci/run]
