package revision

import (
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
)

const waveOptIn = "wave.pusher.com/update-on-config-change"

// UsesWave reports whether a workload has opted in to Wave.
func UsesWave(workload *apps.Workload) bool { return workload.Annotations[waveOptIn] == "true" }

// waveExtras returns the sources that Wave's annotations add. Wave allows them in
// other namespaces too. Those are left out, since a tenant could learn from its
// restarts when another tenant's Secret changes.
func waveExtras(workload *apps.Workload) (uses []use) {
	for _, kind := range []checks.Kind{checks.Secret, checks.ConfigMap} {
		for _, item := range splitList(workload.Annotations["wave.pusher.com/extra-"+kind.Lower()+"s"]) {
			if name := strings.TrimPrefix(item, workload.Namespace+"/"); isName(name) {
				uses = append(uses, use{source: workload.Sibling(kind, name), key: apps.WholeSource})
			}
		}
	}
	return uses
}

// WaveGaps says what Wave would do for a workload, and driftmend does not.
func WaveGaps(workload *apps.Workload) (gaps []string) {
	for _, annotation := range []string{"wave.pusher.com/extra-secrets", "wave.pusher.com/extra-configmaps"} {
		foreign := slices.DeleteFunc(splitList(workload.Annotations[annotation]), func(item string) bool {
			return !strings.Contains(strings.TrimPrefix(item, workload.Namespace+"/"), "/")
		})
		if len(foreign) > 0 && UsesWave(workload) {
			gaps = append(gaps, "a change of "+prose.Quote(prose.List(foreign))+
				" restarts nothing, since that is in another namespace: have it copied into this one")
		}
	}
	return gaps
}
