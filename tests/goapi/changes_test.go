package goapi

import (
	"maps"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sources holds the declarations of each package of a module, by directory.
type sources map[string]string

func (s sources) with(changed sources) sources {
	merged := maps.Clone(s)
	maps.Copy(merged, changed)
	return merged
}

func (s sources) write(t *testing.T) (dir string) {
	t.Helper()
	files := fstest.MapFS{"go.mod": {Data: []byte("module m\ngo 1.26")}}
	for path, declarations := range s {
		files[path+"/p.go"] = &fstest.MapFile{Data: []byte("package " + path[strings.LastIndex(path, "/")+1:] + "\n" + declarations)}
	}
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	return dir
}

func TestOnlyWhatBreaksAnImporterIsReported(t *testing.T) {
	const (
		check  = "\ntype Check interface{ Run(Survey) }"
		limit  = "\nconst Limit = 1"
		survey = "\ntype Survey struct{ Name string }\nfunc (Survey) Empty() bool { return true }"
	)
	before := sources{
		"checks":               survey + check + limit,
		"checks/internal/core": "func Helper() {}",
		"runner":               `import "m/checks"; func Run(checks.Survey) {}`,
	}
	movedAndRenamed := func(declarations string) sources {
		return sources{"checks": `import "m/checks/internal/core"; type Survey = core.Input` + check + limit, "checks/internal/core": declarations}
	}
	for name, c := range map[string]struct {
		changed sources
		// reported is part of the one message, or empty for a compatible change.
		reported string
	}{
		"an added name":           {sources{"checks": before["checks"] + "\nfunc New() {}"}, ""},
		"a removed internal name": {sources{"checks/internal/core": ""}, ""},
		"a moved type":            {movedAndRenamed("type Input struct{ Name string }\nfunc (Input) Empty() bool { return true }"), ""},

		"a removed name":                  {sources{"checks": survey + check}, "checks.Limit: removed"},
		"a changed signature":             {sources{"runner": "func Run(string) {}"}, "runner.Run: changed"},
		"a new method in an interface":    {sources{"checks": survey + limit + "\ntype Check interface{ Run(Survey); Stop() }"}, "Check.Stop: added"},
		"a moved type that lost a field":  {movedAndRenamed("type Input struct{}\nfunc (Input) Empty() bool { return true }"), "Survey.Name: removed"},
		"a moved type that lost a method": {movedAndRenamed("type Input struct{ Name string }"), "Survey.Empty: removed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			changes := incompatibleChanges(t, before.write(t), before.with(c.changed).write(t))
			if c.reported == "" {
				assert.Empty(t, changes)
			} else if assert.Len(t, changes, 1) {
				assert.Contains(t, changes[0], c.reported)
			}
		})
	}
}
