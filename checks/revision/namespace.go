package revision

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
)

// namespace is what a search found in one namespace.
type namespace struct {
	name    string
	tracked []trackedWorkload
	// findings are about workloads that opted in, and are ignored or misconfigured.
	findings []checks.Finding
	// referenced holds the keys of recorded sources that any workload refers to,
	// opted in or not, since a run with another config may be tracking that workload.
	referenced keysBySource
	// complete is set if every workload was seen, so that what is not in
	// referenced may be forgotten.
	complete bool
}

// trackedWorkload is a workload that has opted in.
type trackedWorkload struct {
	workload *checks.Workload
	uses     []use
}

func (w trackedWorkload) finding() checks.Finding {
	return checks.Finding{Object: w.workload.Object, UID: w.workload.UID}
}

type keysBySource map[checks.Object]sets.Set[string]

func (k keysBySource) add(u use) {
	if k[u.source] == nil {
		k[u.source] = sets.New[string]()
	}
	k[u.source].Insert(u.key)
}

// add notes what a workload refers to, and tracks it if it has opted in.
func (o *observer) add(n *namespace, w foundWorkload) {
	inPods := podUses(w.Namespace, w.spec)
	if records := o.records[n.name]; len(records) > 0 {
		for _, u := range slices.Concat(inPods, annotatedUses(w.Workload)) {
			if _, recorded := records[u.source]; recorded {
				n.referenced.add(u)
			}
		}
	}

	finding := checks.Finding{Object: w.Object, UID: w.UID}
	switch uses, err := o.track(w.Workload, inPods); {
	case errors.Is(err, errNotOptedIn) || w.Deleting:
	case checks.Ignored(w.Annotations):
		n.findings = append(n.findings, finding.Ignoring(w.Object))
	case err != nil:
		n.findings = append(n.findings, finding.With(checks.Failed, ReasonInvalidAnnotation, err.Error()).
			WithHint("correct the annotation; nothing is rolled until then"))
	default:
		n.tracked = append(n.tracked, trackedWorkload{w.summarise(), uses})
	}
}
