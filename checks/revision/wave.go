package revision

import (
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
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
