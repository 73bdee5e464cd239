package watch

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
)

// A frozen API server keeps its watches open, and they look like those of a quiet cluster. So it is asked.
const heartbeatPeriod, heartbeatPatience = 30 * time.Second, 8 * time.Second

// heartbeat knows whether the API server answers.
type heartbeat struct {
	source Source
	// target is one that the roles let us list.
	target checks.Query
	queue  *queue
	// silence is nil while the API server answers.
	silence atomic.Pointer[error]
}

// run returns when ctx has ended. One request that fails is no silence, so it is repeated soon.
func (h *heartbeat) run(ctx context.Context) {
	const askAgainIn = 2 * time.Second
	answered, failures := time.Now(), 0
	for pause := heartbeatPeriod; sleep(ctx, pause); {
		err := h.ask(ctx)
		if err == nil {
			answered, failures, pause = time.Now(), 0, heartbeatPeriod
			if h.silence.Swap(nil) != nil {
				h.queue.add(Change{})
			}
			continue
		}
		if failures, pause = failures+1, askAgainIn; failures == 2 && ctx.Err() == nil {
			h.silence.Store(new(fmt.Errorf("the API server could not be read since %s: %w", prose.Time(answered), err)))
			h.queue.add(Change{Silence: true})
		}
	}
}

// ask returns nil for 403, 404 and 429 too, since those show that the API server is alive.
func (h *heartbeat) ask(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeatPatience)
	defer cancel()
	_, err := h.source.Version(ctx, h.target)
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsTooManyRequests(err) {
		return nil
	}
	return err
}
