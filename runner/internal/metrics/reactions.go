package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const reaction = "driftmend_event_to_repair_seconds"

// Reactions is a histogram, by check, of the time from an event to its repair.
type Reactions struct{ histogram *prometheus.HistogramVec }

// NewReactions has a series for each check from the start, so that a rate shows the first repair.
func NewReactions(checks []string) Reactions {
	histogram := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: reaction,
		Help: "Time from a watch's event to the first write that answered it.",
		// From a repair at once to one that waited for its turn.
		Buckets: []float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 30, 60, 300, 1800},
	}, []string{"check"})
	for _, check := range checks {
		histogram.WithLabelValues(check)
	}
	return Reactions{histogram}
}

// Observe counts one repair.
func (r Reactions) Observe(check string, took time.Duration) {
	r.histogram.WithLabelValues(check).Observe(took.Seconds())
}

// With returns the gauges together with the histogram.
func (g Gauges) With(r Reactions) Gauges {
	g.reactions = r.histogram
	return g
}
