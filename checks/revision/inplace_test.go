package revision

import (
	"context"
	"maps"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

func TestOnlyTheReloadedContainersUsesAreDropped(t *testing.T) {
	conf := checks.Object{Kind: checks.ConfigMap, Namespace: "shop", Name: "nginx"}
	var (
		byNginx      = use{source: conf, container: "nginx"}
		byApp        = use{source: conf, container: "app"}
		otherSource  = use{source: conf.Sibling(checks.Secret, "nginx"), container: "nginx"}
		throughAPI   = use{source: conf}
		reloaderName = use{source: conf, byReloader: true}
	)
	for name, c := range map[string]struct{ uses, inPods, want []use }{
		"the container alone":               {[]use{byNginx, otherSource}, []use{byNginx, otherSource}, []use{otherSource}},
		"another container too":             {[]use{byNginx, byApp}, []use{byNginx, byApp}, []use{byApp}},
		"an extra source":                   {[]use{byNginx, throughAPI}, []use{byNginx}, []use{throughAPI}},
		"named for Reloader":                {[]use{reloaderName}, []use{byNginx}, []use{}},
		"named for Reloader, and shared":    {[]use{reloaderName}, []use{byNginx, byApp}, []use{reloaderName}},
		"named for Reloader, and unmounted": {[]use{reloaderName}, nil, []use{reloaderName}},
	} {
		reloads := map[checks.Object][]apps.Reload{conf: {{Container: "nginx"}}}
		assert.Equal(t, c.want, notReloaded(c.uses, c.inPods, reloads), name)
	}
}

// reloading is an entry that reloads container app when one of these keys changes.
type reloading struct {
	source checks.Object
	keys   []string
}

func (r reloading) ReloadedInPlace(
	context.Context, checks.Env, *apps.Workload,
) (map[checks.Object][]apps.Reload, error) {
	return map[checks.Object][]apps.Reload{r.source: {{Container: "app", Keys: r.keys}}}, nil
}

func TestChangeThatSetsOffNoReloadIsNotPassedInSilence(t *testing.T) {
	const healthy, missed = "web ok/Healthy", "web warning/NotReloaded"
	for name, test := range map[string]struct {
		probed string
		// writes holds the keys that change before each run.
		writes [][]string
		want   string
	}{
		"no change":                      {"conf", [][]string{{}}, healthy},
		"the probed key":                 {"conf", [][]string{{"conf"}}, healthy},
		"another key":                    {"conf", [][]string{{"types"}, {}}, missed},
		"both at once":                   {"conf", [][]string{{"conf", "types"}, {}}, healthy},
		"another, and then the probed":   {"conf", [][]string{{"types"}, {"conf"}}, healthy},
		"the probed, and then another":   {"conf", [][]string{{"conf"}, {"types"}}, missed},
		"a probe that notices every key": {apps.WholeSource, [][]string{{"types"}}, healthy},
	} {
		for _, injected := range []bool{false, true} {
			t.Run(name+", injected: "+strconv.FormatBool(injected), func(t *testing.T) {
				c := &testCluster{records: checks.Records{}}
				web := c.optIn("shop", "web")
				secret := web.Secret
				if injected {
					secret = c.inject(web)
				}
				secret.Data = map[string][]byte{"conf": nil, "types": nil}
				options := Options{InPlace: reloading{web.Sibling(checks.Secret, secret.Name), []string{test.probed}}}

				var result checks.Result
				for _, keys := range append([][]string{{}}, test.writes...) {
					rewrite(secret, keys)
					result = New(options).Observe(t.Context(), c.env(checks.Scope{}))
					maps.Copy(c.records, result.Remember)
				}

				assert.Equal(t, []string{test.want}, verdictsOf(result))
				assert.Empty(t, forgotten(result))
				assert.Empty(t, result.Findings[0].Repairs)
				if test.want == missed {
					assert.Contains(t, result.Findings[0].Message, "key types of Secret shop/"+secret.Name+" changed")
				}
			})
		}
	}
}

func rewrite(secret *corev1.Secret, keys []string) {
	secret.ResourceVersion += "0"
	for _, key := range keys {
		secret.Data[key] = []byte(secret.ResourceVersion)
	}
}
