package cli

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/metrics"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
)

func metricsFlags() []cli.Flag {
	return []cli.Flag{
		stringFlag("metrics-file", "", "write Prometheus metrics to `FILE` after each run"),
		stringFlag("pushgateway", "", "push Prometheus metrics to the Pushgateway at `URL` after each run"),
	}
}

// metricsExporter is where the flags send metrics. Its zero value sends them nowhere.
type metricsExporter struct {
	file    string
	gateway *metrics.Pushgateway
}

func parseMetrics(p *parser, o options) metricsExporter {
	for _, flag := range []string{"metrics-file", "pushgateway"} {
		refuseWithManyClusters(p, o, flag, "the metrics name no cluster, so each would overwrite the last; use -o json")
	}
	exporter := metricsExporter{file: p.String("metrics-file")}
	if p.String("pushgateway") != "" {
		var err error
		exporter.gateway, err = metrics.ParsePushgateway(p.String("pushgateway"))
		p.check("pushgateway", err)
	}
	return exporter
}

// export only warns of a failure, which must change no verdict and no exit code.
func (e metricsExporter) export(ctx context.Context, log zerolog.Logger, gauges metrics.Gauges) {
	if e.file != "" {
		if err := gauges.WriteFile(e.file); err != nil {
			log.Warn().Err(err).Msg("trouble with the metrics file")
		}
	}
	if e.gateway != nil {
		if err := e.gateway.Push(context.WithoutCancel(ctx), gauges); err != nil {
			log.Warn().Err(err).Msg("the metrics were not pushed")
		}
	}
}

// measure describes a run that has just ended.
func measure(c *cluster, result multicluster.Result, began time.Time) metrics.Gauges {
	return metrics.Of(metrics.Run{
		Report:    result.Report,
		Checks:    c.checkNames(),
		Succeeded: result.ExitCode == runner.ExitHealthy,
		Began:     began,
		Ended:     time.Now(),
	})
}
