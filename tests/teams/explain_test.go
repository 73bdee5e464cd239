package teams

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var update = flag.Bool("update", false, "write what was printed into the golden files")

var (
	timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z`)
	podSuffix = regexp.MustCompile(`-[b-z2-9]{4,10}-[b-df-hj-np-tv-xz2-9]{5}\b`)
)

// transcript is what explain has printed in a test.
type transcript struct {
	*scenario.Scenario
	t    *testing.T
	text strings.Builder
}

func (x *transcript) explain(title string, as scenario.RunOptions, config, name string, flags ...string) {
	args := append([]string{"explain", "--workload", x.Namespace + "/deployment/" + name}, flags...)
	result := x.RunWith(as, config, args...).WritesNothing()
	fmt.Fprintf(&x.text, "# %s\n$ driftmend %s\n%s%s[exit %d]\n\n",
		title, strings.Join(args, " "), result.Stdout, result.Stderr, result.ExitCode)
	assert.NotContains(x.t, result.Stdout, "hunter")
	if len(flags) == 0 {
		assert.LessOrEqual(x.t, strings.Count(result.Stdout, "\n"), 24, "%s must fit one screen", title)
	}
}

func (x *transcript) isGolden(name string) {
	printed := strings.ReplaceAll(x.text.String(), x.StateNamespace, "driftmend")
	printed = podSuffix.ReplaceAllString(timestamp.ReplaceAllString(printed, "<time>"), "-<pod>")
	path := filepath.Join("testdata", name+".golden")
	if *update {
		require.NoError(x.t, os.WriteFile(path, []byte(printed), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(x.t, err)
	assert.Equal(x.t, string(want), printed, "if %s is meant to change, run go test ./tests/teams -update", path)
}

var operator scenario.RunOptions

func TestExplainFollowsAChange(t *testing.T) {
	t.Parallel()
	s := scenario.New(t).In("shop")
	x, dev := &transcript{Scenario: s, t: t}, newDeveloper(t, s).RunOptions
	setPassword(s, "hunter1")
	s.ConfigMap("settings", objects.Data{"level": "info"})
	s.ConfigMap("flags", objects.Data{"beta": "off"})
	s.Deploy("web", objects.Hollow(), objects.Replicas(2), optIn,
		objects.Annotated("driftmend.io/ignore-sources", "configmap/flags"),
		objects.EnvFromSecretKey("db", "PASSWORD"), objects.EnvFromConfigMap("settings"),
		objects.MountConfigMap("flags", "/flags"))
	closed, _ := closedWindow()
	open, shut := limits(s, ""), limits(s, "windows: "+closed)
	baseline(s, open)
	x.explain("All is well, and the window is closed", operator, shut, "web")

	setPassword(s, "hunter2")
	s.Run(shut, "fix").Exits(0)
	x.explain("The password has changed", operator, shut, "web")
	x.explain("The same as JSON", operator, shut, "web", "-o", "json")
	x.explain("The same with only the role edit", dev, "", "web")
	x.explain("And that as JSON", dev, "", "web", "-o", "json")

	x.explain("The window is open, and the Secret has yet to settle", operator, limits(s, "settle: 1h"), "web")

	s.Run(open, "fix").Exits(0)
	x.explain("It has been rolled", operator, open, "web")
	x.isGolden("explain-change")
}

func TestExplainAHalt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t).In("bank")
	x, dev, config := &transcript{Scenario: s, t: t}, newDeveloper(t, s).RunOptions, limits(s, "")
	onDB(s, "api")
	onDB(s, "web")
	baseline(s, config)
	crashOn(s, setPassword(s, "hunter2").ResourceVersion)
	s.Run(config, "fix").Exits(1)

	x.explain("It waits behind a failure", operator, config, "web")
	x.explain("The same with only the role edit", dev, "", "web")
	x.isGolden("explain-halt")
}

func TestExplainWhyItIsTrackedOrNot(t *testing.T) {
	t.Parallel()
	s := scenario.New(t).In("blog")
	developer := newDeveloper(t, s)
	x, dev, config := &transcript{Scenario: s, t: t}, developer.RunOptions, limits(s, "")
	onDB(s, "api", objects.Annotated(windows, "nightly"))
	s.Deploy("web", objects.Hollow(), objects.EnvFromSecret("db"), objects.Labeled("tier", "web"),
		objects.Annotated("driftmend.io/revision", "true"))
	baseline(s, config)

	x.explain("The opt-in is misspelt", operator, config, "web")
	x.explain("A selector opts it in", operator, config+"revisions: {selector: tier=web}", "web")
	x.explain("The role edit cannot see the selector", dev, "", "web")
	x.explain("Only a sidecar entry covers it", operator,
		config+"sidecars: [{workload: blog/deployment/web, container: proxy, repair: [{restart: {}}]}]", "web")
	x.explain("Its namespace is excluded", operator, "excludeNamespaces: [b*]", "api")
	x.explain("Its window is malformed", dev, "", "api")
	developer.kubectl("annotate", "deployment", "api", windows+"-")
	developer.kubectl("rollout", "pause", "deployment/api")
	x.explain("Its rollouts are paused", dev, "", "api")
	annotateNamespace(s, ignore, "true")
	x.explain("Its Namespace is ignored", dev, "", "api")
	x.explain("It does not exist", dev, "", "typo")
	x.isGolden("explain-tracking")
}
