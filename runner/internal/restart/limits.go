package restart

import (
	"context"
	"errors"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// FindLimits returns the limits of the installations that share a ledger. With
// ErrUnheeded it returns those that it could read.
type FindLimits func(context.Context, checks.Cluster) ([]gate.Limits, error)

// ErrUnheeded says that an installation's limits cannot be had, however often they are asked for.
// A run then does without them.
var ErrUnheeded = errors.New("this run keeps only to its own windows and budgets")

// limitsLife is how long the limits are used before they are read again.
const limitsLife = 30 * time.Second

// installedLimits is the last answer of FindLimits.
type installedLimits struct {
	limits   []gate.Limits
	unheeded error
	at       time.Time
}

// readLimits is called only when a restart is asked for, so that a healthy pass makes no request for them.
func (g *gatherer) readLimits(ctx context.Context) ([]gate.Limits, error) {
	if g.FindLimits == nil || g.AnyTime || g.Mode == RecordOnly || time.Since(g.installed.at) < limitsLife {
		return g.installed.limits, nil
	}
	limits, err := g.FindLimits(ctx, g.API)
	if err != nil && !errors.Is(err, ErrUnheeded) {
		return nil, err
	}
	g.installed = installedLimits{limits, err, time.Now()}
	return limits, nil
}
