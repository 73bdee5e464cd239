// Package docs holds the manual to the product. It needs no cluster.
package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

var fenced = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	require.NoError(t, err)
	return string(text)
}

// pages returns the text of the README and of the manual, by path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "docs/*.md", "docs/*/*.md"} {
		paths, err := fs.Glob(os.DirFS(root), pattern)
		require.NoError(t, err)
		for _, path := range paths {
			all[path] = read(t, path)
		}
	}
	return all
}

func blocks(page, language string) (found []string) {
	for _, match := range fenced.FindAllStringSubmatch(page, -1) {
		// A block in a list is indented.
		if indent, text := match[1], match[3]; match[2] == language {
			found = append(found, strings.ReplaceAll("\n"+text, "\n"+indent, "\n")[1:])
		}
	}
	return found
}

// firstGroups returns what the first group of pattern captures, at each match.
func firstGroups(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
	for _, heading := range firstGroups(`(?m)^#+ (.*)$`, fenced.ReplaceAllString(page, "")) {
		names = append(names, strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(heading, "")), " ", "-"))
	}
	return names
}

func TestLinksResolve(t *testing.T) {
	for path, page := range pages(t) {
		for _, link := range firstGroups(`(?:\]\(|src=")([^)"\s]+)`, fenced.ReplaceAllString(page, "")) {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			_, err := os.Stat(filepath.Join(root, target))
			if assert.NoError(t, err, "%s links to %s", path, link) && anchor != "" {
				assert.Contains(t, anchors(read(t, target)), anchor, "%s links to %s", path, link)
			}
		}
	}
}

// These are the pages that messages, comments and alerts name.
func TestLinksFromTheProductResolve(t *testing.T) {
	links := 0
	for _, top := range []string{"checks", "runner", "charts", "jobs"} {
		require.NoError(t, fs.WalkDir(os.DirFS(root), top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			for _, page := range firstGroups(`(docs/[\w/.]+\.(?:md|json))`, read(t, path)) {
				links++
				assert.FileExists(t, filepath.Join(root, page), path)
			}
			return nil
		}))
	}
	assert.Positive(t, links)
}

func TestEveryAlertLinksToItsRunbook(t *testing.T) {
	rules := read(t, "charts/driftmend/templates/prometheusrule.yaml")
	alerts := firstGroups(`- alert: (\w+)`, strings.ToLower(rules))
	require.NotEmpty(t, alerts)
	assert.Equal(t, alerts, firstGroups(`runbook_url: .*"#(\w+)"`, rules))
	assert.Subset(t, anchors(read(t, "docs/operate.md")), alerts)
}

func TestReferencesSayThatTheyAreGenerated(t *testing.T) {
	for path, page := range pages(t) {
		assert.Equal(t, strings.HasPrefix(path, "docs/reference/"), strings.HasPrefix(page, "<!-- Generated from "), path)
	}
}

func TestPathsThatTheManualNamesExist(t *testing.T) {
	for path, page := range pages(t) {
		for _, named := range firstGroups("`((?:checks|runner|charts|jobs|tests|docs)/[\\w./-]+)`", page) {
			_, err := os.Stat(filepath.Join(root, named))
			assert.NoError(t, err, path)
		}
	}
}

// constants returns the product's string constants of the type Reason, and all others.
func constants(t *testing.T) (reasons, others []string) {
	t.Helper()
	for _, top := range []string{"checks", "runner"} {
		require.NoError(t, filepath.WalkDir(filepath.Join(root, top), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			require.NoError(t, err)
			for node := range ast.Preorder(file) {
				spec, isValue := node.(*ast.ValueSpec)
				if !isValue || len(spec.Values) != 1 {
					continue
				}
				if text, err := strconv.Unquote(types.ExprString(spec.Values[0])); err != nil {
					continue
				} else if spec.Type != nil && strings.TrimPrefix(types.ExprString(spec.Type), "checks.") == "Reason" {
					reasons = append(reasons, text)
				} else {
					others = append(others, text)
				}
			}
			return nil
		}))
	}
	return slices.Compact(slices.Sorted(slices.Values(reasons))), others
}

func TestEveryReasonHasItsCure(t *testing.T) {
	reasons, _ := constants(t)
	require.NotEmpty(t, reasons)
	assert.ElementsMatch(t, reasons,
		firstGroups("(?m)^\\| `(\\w+)` \\| \\S[^|]+ \\| \\S[^|]+ \\|$", read(t, "docs/reference/reasons.md")))
}

func TestEveryMetricIsListed(t *testing.T) {
	_, others := constants(t)
	metrics := slices.DeleteFunc(others, func(text string) bool { return !strings.HasPrefix(text, "driftmend_") })
	require.NotEmpty(t, metrics)
	assert.ElementsMatch(t, metrics, firstGroups("(?m)^\\| `(driftmend_\\w+)` ", read(t, "docs/reference/commands.md")))
}

func TestExampleCheckIsTheOneThatCompiles(t *testing.T) {
	shown := blocks(read(t, "docs/contributing/architecture.md"), "go")
	require.Len(t, shown, 1)
	assert.Contains(t, read(t, "tests/docs/example_test.go"), shown[0])
}

func TestTasksThatTheManualNamesExist(t *testing.T) {
	tasks := firstGroups(`(?m)^  ([\w:]+):$`, read(t, "Taskfile.yml"))
	for path, page := range pages(t) {
		for _, task := range firstGroups("(?m)(?:^|`)task ([a-z:]+)", page) {
			assert.Contains(t, tasks, task, path)
		}
	}
}
