// Package metrics describes runs as Prometheus gauges, and delivers them.
package metrics

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
)

// The names of the gauges.
const (
	findings    = "driftmend_findings"
	lastRun     = "driftmend_last_run_timestamp_seconds"
	lastSuccess = "driftmend_last_success_timestamp_seconds"
	duration    = "driftmend_run_duration_seconds"
	halts       = "driftmend_halts"
	expiry      = "driftmend_certificate_expiry_timestamp_seconds"
	lastRepair  = "driftmend_last_repair_timestamp_seconds"
	// These name what is wrong now: see faults.go.
	haltedSources  = "driftmend_halted_sources"
	brokenWebhooks = "driftmend_broken_webhooks"
	expiring       = "driftmend_expiring_certificates"
	staleWorkloads = "driftmend_stale_workloads"
	haltedSince    = "driftmend_halted_since_timestamp_seconds"
	podsOnCopy     = "driftmend_pods_on_last_good"
	onCopySince    = "driftmend_on_last_good_since_timestamp_seconds"
)

var help = map[string]string{
	findings:    "Findings of the last run.",
	lastRun:     "When the last run ended.",
	lastSuccess: "When a run last exited 0.",
	duration:    "How long the last run took.",
	halts:       "Failed restarts that hold back others, as of the last run that read the ledger.",
	expiry:      "When the first certificate that a caBundle's verdict rests on expires.",
	lastRepair:  "When a run last fixed the object.",

	haltedSources:  "Sources whose restarts are halted, with the workload that failed." + restHelp,
	brokenWebhooks: "Webhooks that the API server cannot call." + restHelp,
	expiring:       "Objects that rely on a certificate that is near its end." + restHelp,
	staleWorkloads: "Workloads whose pods have old values of a source." + restHelp,
	haltedSince:    "When the restart failed that halts a source." + restHelp,
	podsOnCopy:     "Pods of a workload that run on the last good copy of a source." + restHelp,
	onCopySince:    "When the oldest of those pods was created." + restHelp,
}

// repairsKept bounds the series of a process that lives for months.
const repairsKept = 24 * time.Hour

// Run is a run that has ended.
type Run struct {
	Report runner.Report
	// Checks get a series for every status, so that a count can fall to zero.
	Checks       []string
	Succeeded    bool
	Began, Ended time.Time
}

// Gauges is what driftmend has to say at one moment. The zero value says nothing.
type Gauges struct {
	byName    map[string]gauge
	reactions *prometheus.HistogramVec
}

// gauge holds series by the text of their labels.
type gauge map[string]series

type series struct {
	labels prometheus.Labels
	value  float64
}

// Of returns what one run has to say.
func Of(run Run) Gauges {
	g := Gauges{byName: map[string]gauge{}}
	ended := seconds(run.Ended)
	g.set(lastRun, ended, nil)
	g.set(duration, run.Ended.Sub(run.Began).Seconds(), nil)
	if run.Succeeded {
		g.set(lastSuccess, ended, nil)
	}
	if run.Report.Ledger != nil {
		g.set(halts, float64(run.Report.Ledger.Halts), nil)
		since := haltTimes(run.Report.Halts)
		g.byName[haltedSources] = bounded(slices.Collect(maps.Keys(since)))
		g.byName[haltedSince] = boundedValues(since)
	}
	broken, ending, stale := findingFaults(run.Report.Findings)
	g.byName[brokenWebhooks] = bounded(broken)
	g.byName[expiring] = bounded(ending)
	g.byName[staleWorkloads] = bounded(stale)
	pods, since := onCopy(run.Report.Findings)
	g.byName[podsOnCopy], g.byName[onCopySince] = boundedValues(pods), boundedValues(since)
	g.byName[findings] = countByStatus(run.Checks, run.Report.Findings)
	g.byName[expiry] = earliestExpiries(run.Report.Findings)
	for _, finding := range run.Report.Findings {
		if finding.Status == checks.Fixed {
			labels := labelsOf(finding.Object)
			labels["check"] = finding.Check
			g.set(lastRepair, ended, labels)
		}
	}
	return g
}

func countByStatus(checkNames []string, all []checks.Finding) gauge {
	counts := map[string]map[checks.Status]float64{}
	for _, check := range checkNames {
		counts[check] = map[checks.Status]float64{}
	}
	for _, finding := range all {
		if counts[finding.Check] == nil {
			counts[finding.Check] = map[checks.Status]float64{}
		}
		counts[finding.Check][finding.Status]++
	}
	g := gauge{}
	for check, byStatus := range counts {
		for _, status := range checks.Statuses() {
			g.set(byStatus[status], prometheus.Labels{"check": check, "status": string(status)})
		}
	}
	return g
}

// earliestExpiries has one series for each part of an object, also if several entries of the config are about it.
func earliestExpiries(all []checks.Finding) gauge {
	g := gauge{}
	for _, finding := range all {
		if finding.Expires.IsZero() {
			continue
		}
		labels := labelsOf(finding.Object)
		labels["part"] = finding.Part
		if other, found := g[keyOf(labels)]; !found || seconds(finding.Expires) < other.value {
			g.set(seconds(finding.Expires), labels)
		}
	}
	return g
}

// After returns the gauges with what outlasts a run taken over from earlier
// ones: the last success, the halts, and a day of repairs.
func (g Gauges) After(earlier Gauges) Gauges {
	merged := map[string]gauge{}
	for _, name := range []string{lastSuccess, halts, haltedSources, haltedSince} {
		merged[name] = earlier.byName[name]
	}
	maps.Copy(merged, g.byName)

	oldest := g.byName[lastRun][keyOf(nil)].value - repairsKept.Seconds()
	repairs := gauge{}
	maps.Copy(repairs, earlier.byName[lastRepair])
	maps.Copy(repairs, g.byName[lastRepair])
	maps.DeleteFunc(repairs, func(_ string, repair series) bool { return repair.value < oldest })
	merged[lastRepair] = repairs
	return Gauges{byName: merged, reactions: g.reactions}
}

// Write writes the text format of Prometheus.
func (g Gauges) Write(w io.Writer) error {
	families, err := g.registry().Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

func (g Gauges) registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(g))
	return registry
}

// collector is a prometheus.Collector.
type collector Gauges

// Describe describes nothing, which lets the series of one gauge differ in the names of their labels.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for name, all := range c.byName {
		for _, one := range all {
			description := prometheus.NewDesc(name, help[name], nil, one.labels)
			metric, err := prometheus.NewConstMetric(description, prometheus.GaugeValue, one.value)
			if err != nil {
				metric = prometheus.NewInvalidMetric(description, err)
			}
			metrics <- metric
		}
	}
	if c.reactions != nil {
		c.reactions.Collect(metrics)
	}
}

func (g Gauges) set(name string, value float64, labels prometheus.Labels) {
	if g.byName[name] == nil {
		g.byName[name] = gauge{}
	}
	g.byName[name].set(value, labels)
}

func (g gauge) set(value float64, labels prometheus.Labels) { g[keyOf(labels)] = series{labels, value} }

// keyOf relies on fmt, which prints a map in the order of its keys.
func keyOf(labels prometheus.Labels) string { return fmt.Sprintf("%q", labels) }

// labelsOf avoids the name namespace, which a scrape sets to that of the pod.
func labelsOf(object checks.Object) prometheus.Labels {
	return prometheus.Labels{"kind": string(object.Kind), "object_namespace": object.Namespace, "name": object.Name}
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
