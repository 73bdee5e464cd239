package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

const (
	goreleaserFile = ".goreleaser.yaml"
	checksumsFile  = "checksums.txt"
)

// releaseTools are the programs that a release needs. GoReleaser runs syft.
var releaseTools = []string{"goreleaser", "syft", "helm"}

// release writes an archive and an SBOM per platform, the chart, their checksums and a krew manifest.
func (b build) release(ctx context.Context) error {
	if err := needTools(releaseTools...); err != nil {
		return err
	}
	files, err := b.releaseFiles(ctx, archivedRepository)
	if err != nil {
		return err
	}
	return b.save(files...)
}

func needTools(programs ...string) error {
	var missing []string
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("not on PATH: %s; docs/contributing/releasing.md says how to install them",
			strings.Join(missing, ", "))
	}
	return nil
}

// setDownloadURL accepts empty text, so that a task can pass an unset variable.
func (b *build) setDownloadURL(text string) error {
	if u, err := url.Parse(text); text != "" && (err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http") {
		return errors.New("it is not an http or https URL")
	}
	b.downloadURL = strings.TrimSuffix(text, "/")
	return nil
}

func (b build) krewName() string { return "driftmend_" + b.version + "_krew.yaml" }

// releaseFiles builds in a temporary directory, because GoReleaser wants an
// empty one, and so that a failed build leaves dist as it was.
func (b build) releaseFiles(ctx context.Context, imageRepository string) (files []file, err error) {
	dir, err := os.MkdirTemp("", "driftmend-release")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	config, dist := filepath.Join(dir, goreleaserFile), filepath.Join(dir, "dist")

	chart, err := b.packageChart(ctx, dir, imageRepository)
	if err != nil {
		return nil, err
	}
	if err := b.writeGoreleaserConfig(config, dist); err != nil {
		return nil, err
	}
	env := []string{
		"DRIFTMEND_VERSION=" + b.version, "DRIFTMEND_TRIMPATH=" + strconv.FormatBool(b.trimpath),
		"DRIFTMEND_DOWNLOAD_URL=" + b.downloadURL,
		// GoReleaser uses no token here, but stops if it finds those of two forges.
		"GORELEASER_FORCE_TOKEN=github",
	}
	_, err = b.execute(ctx, env, "goreleaser", "release", "--snapshot", "--timeout=2h", "--config", config)
	if err != nil {
		return nil, err
	}

	files, err = readChecksummed(dist, chart)
	if err != nil || !b.hasKrewPlatform() {
		return files, err
	}
	manifest, err := os.ReadFile(filepath.Join(dist, "krew", "driftmend.yaml"))
	return append(files, file{name: b.krewName(), content: manifest}), err
}

// writeGoreleaserConfig copies the config, and changes the settings for which GoReleaser takes no template or flag.
func (b build) writeGoreleaserConfig(path, dist string) error {
	content, err := os.ReadFile(filepath.Join(b.root, goreleaserFile))
	if err != nil {
		return err
	}
	var config map[string]json.RawMessage
	var typed struct{ Builds []map[string]json.RawMessage }
	if err := errors.Join(yaml.Unmarshal(content, &config), yaml.Unmarshal(content, &typed)); err != nil {
		return fmt.Errorf("%s: %w", goreleaserFile, err)
	}
	if len(b.platforms) > 0 {
		targets, err := json.Marshal(strings.Split(strings.ReplaceAll(b.platforms.String(), "/", "_"), ","))
		if err != nil {
			return err
		}
		for _, settings := range typed.Builds {
			settings["targets"] = targets
		}
	}
	var distErr, buildsErr error
	config["dist"], distErr = json.Marshal(dist)
	config["builds"], buildsErr = json.Marshal(typed.Builds)
	if err := errors.Join(distErr, buildsErr); err != nil {
		return err
	}
	if !b.hasKrewPlatform() {
		delete(config, "krews")
	}
	content, err = yaml.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// hasKrewPlatform tells whether the krew manifest would list an archive. GoReleaser fails if it would not.
func (b build) hasKrewPlatform() bool {
	return len(b.platforms) == 0 || slices.ContainsFunc(b.platforms, func(p platform) bool {
		return slices.Contains([]string{"linux", "darwin", "windows"}, p.os) && (p.arch == "amd64" || p.arch == "arm64")
	})
}

// readChecksummed returns the files that the checksums in dir list, the chart, and the checksums of them all.
func readChecksummed(dir string, chart file) (files []file, err error) {
	checksums, err := os.ReadFile(filepath.Join(dir, checksumsFile))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(checksums)) {
		_, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		files = append(files, file{name: name, content: content})
	}
	checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(chart.content), chart.name)
	return append(files, chart, file{name: checksumsFile, content: checksums}), nil
}
