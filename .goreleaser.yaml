# Run this through `task release`. That checks the version, packages the chart, sets the
# DRIFTMEND_ variables, and copies the finished files to dist/. It always makes a snapshot,
# so GoReleaser needs no tag, remote or token, and publishes nothing.
version: 2
project_name: driftmend

# The task replaces this with a temporary directory. It is not dist/, because
# GoReleaser's --clean would delete the image archive there.
dist: dist/goreleaser

snapshot:
  version_template: "{{ .Env.DRIFTMEND_VERSION }}"

builds:
  # These settings match those of the image, so that one SBOM describes both.
  - main: ./runner/cmd/driftmend
    env: [CGO_ENABLED=0]
    flags: [-buildvcs=false, "-trimpath={{ .Env.DRIFTMEND_TRIMPATH }}"]
    ldflags: ["-s -w -X github.com/driftmend/driftmend/runner/internal/cli.version={{ .Version }}"]
    # 1980-01-01, which keeps the time of the build out of the archive. GoReleaser 2.11 ignores builds_info.mtime.
    mod_timestamp: "315532800"
    # PLATFORMS replaces this list.
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - name_template: "driftmend_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    # krew needs a licence in the archive. As a pattern, it may match nothing, and it keeps the README out.
    files:
      - src: LICENSE*
        info: {owner: root, group: root, mode: 0644, mtime: "1980-01-01T00:00:00Z"}
    # Fixed values keep the builder's account and umask out of the archive.
    builds_info: {owner: root, group: root, mode: 0755}

sboms:
  - artifacts: binary
    documents: ["driftmend_{{ .Version }}_{{ .Os }}_{{ .Arch }}.sbom.json"]
    # The default arguments add --enrich, which looks modules up on the network.
    args: ["file:$artifact", --source-name=driftmend, "--source-version={{ .Version }}", "--output=spdx-json=$document"]
    env:
      - SYFT_CHECK_FOR_APP_UPDATE=false
      - SYFT_GOLANG_SEARCH_REMOTE_LICENSES=false
      - SYFT_GOLANG_USE_PACKAGES_LIB=false
      # Otherwise the SBOM would depend on what the builder's module cache happens to hold.
      - SYFT_GOLANG_SEARCH_LOCAL_MOD_CACHE_LICENSES=false

# The task adds the chart's line, because extra_files cannot name a file outside the checkout.
checksum:
  name_template: checksums.txt

krews:
  - short_description: Find and repair silent drift in a cluster
    description: |
      Finds Kubernetes state that has gone wrong in silence, such as a stale CA
      bundle or a pod that runs on an old Secret. It repairs that state, and
      verifies the repair.
    url_template: "{{ with .Env.DRIFTMEND_DOWNLOAD_URL }}{{ . }}/{{ end }}{{ .ArtifactName }}"
    skip_upload: true

changelog:
  disable: true

release:
  disable: true
