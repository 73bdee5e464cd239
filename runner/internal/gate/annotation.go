package gate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/driftmend/driftmend/checks/conf"
)

// These bound the work that one team's annotation can ask of every run.
const maxWindowsLength, maxWindows = 2048, 8

var errNotWindows = errors.New(
	`it is not a list of windows such as [{start: "0 2 * * 1-5", duration: 2h, timeZone: Europe/Berlin}]`)

// parseWindows reads the value of restarts.windows, from an annotation.
func parseWindows(text string) ([]Window, error) {
	if len(text) > maxWindowsLength {
		return nil, fmt.Errorf("it is %d bytes long, and may have at most %d", len(text), maxWindowsLength)
	}
	var items []map[string]string
	switch err := yaml.Unmarshal([]byte(text), &items); {
	case err != nil && !errors.As(err, new(*yaml.TypeError)):
		return nil, fmt.Errorf("%w: %w", errNotWindows, err)
	// A type error names Go's types. And a value that a template left blank must not mean any time.
	case err != nil, items == nil:
		return nil, errNotWindows
	case len(items) > maxWindows:
		return nil, fmt.Errorf("it lists %d windows, and may list at most %d", len(items), maxWindows)
	}
	windows := make([]Window, len(items))
	for i, item := range items {
		var err error
		if windows[i], err = parseWindow(item); err != nil {
			return nil, fmt.Errorf("window %d: %w", i+1, err)
		}
	}
	return windows, nil
}

func parseWindow(item map[string]string) (w Window, err error) {
	for _, key := range slices.Sorted(maps.Keys(item)) {
		if key != "start" && key != "duration" && key != "timeZone" {
			return w, fmt.Errorf("unknown key %.60q; expected start, duration and timeZone", key)
		}
	}
	if item["start"] == "" || item["duration"] == "" {
		return w, errors.New("the keys start and duration are required")
	}
	if w.Duration, err = conf.ParseDuration(item["duration"]); err != nil {
		return w, fmt.Errorf("%.60q is not a duration such as 30m or 2h", item["duration"])
	}
	startErr := w.Start.UnmarshalText([]byte(item["start"]))
	zoneErr := w.TimeZone.UnmarshalText([]byte(item["timeZone"]))
	if err := cmp.Or(startErr, zoneErr); err != nil {
		return w, err
	}
	if problems := w.Validate(); len(problems) > 0 {
		return w, fmt.Errorf("%s: %s", problems[0].Key, problems[0].Message)
	}
	return w, nil
}
