package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"
)

const (
	chartDir   = "charts/driftmend"
	chartFile  = "Chart.yaml"
	valuesFile = "values.yaml"
)

// defaultRepository matches the image's repository in values.yaml, with the comment that explains it.
var defaultRepository = regexp.MustCompile(`(?m)^(  #.*\n)*  repository: ` + archivedRepository + `$`)

func (b build) chartName() string { return "driftmend-" + b.version + ".tgz" }

// packageChart returns the chart's archive, whose default image is in imageRepository. It works in dir.
func (b build) packageChart(ctx context.Context, dir, imageRepository string) (file, error) {
	files, err := readTree(os.DirFS(filepath.Join(b.root, chartDir)))
	if err != nil {
		return file{}, fmt.Errorf("read %s: %w", chartDir, err)
	}
	// Helm records when each file was modified, which differs between checkouts.
	// So it packages a copy whose files have a fixed time.
	copied := filepath.Join(dir, "chart")
	for _, f := range files {
		if strings.HasPrefix(path.Base(f.name), ".") {
			continue
		}
		if f.name == valuesFile && imageRepository != archivedRepository {
			if !defaultRepository.Match(f.content) {
				return file{}, fmt.Errorf("%s/%s: image.repository is no longer %s, so it cannot be replaced",
					chartDir, valuesFile, archivedRepository)
			}
			f.content = defaultRepository.ReplaceAllLiteral(f.content, fmt.Appendf(nil, "  repository: %q", imageRepository))
		}
		target := filepath.Join(copied, f.name)
		err := errors.Join(
			os.MkdirAll(filepath.Dir(target), 0o755),
			os.WriteFile(target, f.content, 0o644),
			os.Chtimes(target, modified, modified),
		)
		if err != nil {
			return file{}, err
		}
	}
	args := []string{"package", copied, "--version", b.version, "--app-version", b.version, "--destination", dir}
	if _, err := b.execute(ctx, nil, "helm", args...); err != nil {
		return file{}, err
	}
	content, err := os.ReadFile(filepath.Join(dir, b.chartName()))
	return file{name: b.chartName(), content: content}, err
}

func appVersion(root string) (string, error) {
	content, err := os.ReadFile(filepath.Join(root, chartDir, chartFile))
	if err != nil {
		return "", fmt.Errorf("run this from the repository's root: %w", err)
	}
	var chart struct{ AppVersion string }
	if err := yaml.Unmarshal(content, &chart); err != nil {
		return "", fmt.Errorf("%s: %w", chartFile, err)
	}
	return chart.AppVersion, nil
}
