package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// maxFaults bounds the series of each gauge that names objects. One Secret can make thousands of workloads stale.
const maxFaults = 100

const restHelp = " The series with no labels counts those beyond the limit."

// fault is one series of such a gauge. Of the fields after object, each gauge has its own.
type fault struct {
	object checks.Object
	part   string
	fails  checks.FailureMode
	source checks.Object
}

func (f fault) labels() prometheus.Labels {
	labels := prometheus.Labels{
		"part": f.part, "fails": string(f.fails), "source_kind": string(f.source.Kind), "source": f.source.Name,
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	maps.Copy(labels, labelsOf(f.object))
	return labels
}

func (f fault) compare(other fault) int {
	return cmp.Or(
		f.object.Compare(other.object), cmp.Compare(f.part, other.part),
		cmp.Compare(f.fails, other.fails), f.source.Compare(other.source),
	)
}

func haltTimes(halts []runner.Restart) map[fault]float64 {
	since := map[fault]float64{}
	for _, halt := range halts {
		for _, source := range halt.Sources {
			since[fault{object: halt.Workload, source: source}] = seconds(cmp.Or(halt.FailedAt, halt.At))
		}
	}
	return since
}

func onCopy(findings []checks.Finding) (pods, since map[fault]float64) {
	pods, since = map[fault]float64{}, map[fault]float64{}
	for _, finding := range findings {
		for _, some := range finding.OnCopy {
			// A finding that is fixed still describes what was wrong.
			if f := (fault{object: finding.Object, source: some.Source}); finding.Status != checks.Fixed {
				pods[f], since[f] = float64(some.Count), seconds(some.Since)
			}
		}
	}
	return pods, since
}

// findingFaults gives no series a status or a reason as a label. Those change while the fault
// lasts, and each change would begin an alert's waiting time anew.
func findingFaults(findings []checks.Finding) (broken, ending, stale []fault) {
	for _, finding := range findings {
		// A finding that is fixed still describes what was wrong.
		if finding.Status == checks.Fixed || finding.Status == checks.OK {
			continue
		}
		if finding.CallsFail != "" && finding.Object.Kind != checks.APIService {
			broken = append(broken, fault{object: finding.Object, part: finding.Part, fails: finding.CallsFail})
		}
		if finding.Expiring {
			// The webhooks of one configuration mostly share their certificate.
			ending = append(ending, fault{object: finding.Object})
		}
		for _, source := range finding.Behind {
			stale = append(stale, fault{object: finding.Object, source: source})
		}
	}
	return broken, ending, stale
}

// bounded is boundedValues with 1 for each fault.
func bounded(faults []fault) gauge {
	values := map[fault]float64{}
	for _, f := range faults {
		values[f] = 1
	}
	return boundedValues(values)
}

// boundedValues has a series for each of the first faults. Namespaces take turns, so
// that one with many faults does not keep another's from being named.
//
// The series that counts the rest is there even when it is 0. A Pushgateway replaces only
// the gauges that a push names, and would otherwise keep the last fault for ever.
func boundedValues(values map[fault]float64) gauge {
	faults := slices.SortedFunc(maps.Keys(values), fault.compare)

	g := gauge{}
	named := turns.Share(faults, maxFaults, func(f fault) string { return f.object.Namespace })
	for _, f := range named {
		g.set(values[f], f.labels())
	}
	g.set(float64(len(faults)-len(named)), nil)
	return g
}
