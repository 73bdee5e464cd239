package metrics

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// WriteFile replaces a file with the gauges, keeping what outlasts a run. An
// earlier file that cannot be read is an error, and is replaced all the same.
func (g Gauges) WriteFile(path string) error {
	earlier, readErr := readFile(path)
	if readErr != nil {
		readErr = fmt.Errorf("the earlier values in %s are lost: %w", path, readErr)
	}
	return errors.Join(replace(path, g.After(earlier)), readErr)
}

func readFile(path string) (Gauges, error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return Gauges{}, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return Gauges{}, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return Gauges{}, err
	}
	earlier := Gauges{byName: map[string]gauge{}}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			labels := prometheus.Labels{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			earlier.set(name, metric.GetGauge().GetValue(), labels)
		}
	}
	return earlier, nil
}

// replace never lets a collector see half a file. A link or a device, such as
// /dev/stderr, is written through, since a rename would put a file in its place.
func replace(path string, gauges Gauges) error {
	if info, err := os.Lstat(path); err != nil || info.Mode().IsRegular() {
		return prometheus.WriteToTextfile(path, gauges.registry())
	}
	var text bytes.Buffer
	if err := gauges.Write(&text); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}
