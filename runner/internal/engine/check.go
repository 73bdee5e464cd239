package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// check is a Check, and how far it has come.
type check struct {
	checks.Check
	needs checks.Needs
	// slots bounds the units that are worked on at once, since each holds all that it has read.
	slots chan struct{}
	// rests slows down the units whose objects never stop changing. Their events are merged meanwhile.
	rests turns.Rests[findings.Key]
	// inPass is set during a pass, and hasPassed once one has ended.
	inPass, hasPassed atomic.Bool
	// overdue counts the observations that were given up, and are still computing.
	overdue atomic.Int32
	// lastPass is how long the latest pass took, until an update has told of it.
	lastPass atomic.Pointer[time.Duration]
}

func newCheck(c checks.Check, scope checks.Scope) *check {
	return &check{Check: c, needs: c.Needs(scope), slots: make(chan struct{}, parallel.Limit)}
}

func (c *check) passKey() findings.Key { return findings.Key{Check: c.Name()} }

// checkGrace is how long a check may go on after its context has ended.
const checkGrace = 3 * time.Second

// stream has the check make one observation. It reports false if it has given up on a check that computes on
// after the end of ctx. Nothing is delivered once it has returned.
func (c *check) stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) (finished bool) {
	if env.Scope.Focus == nil && c.overdue.Load() > 0 {
		// Another pass would most likely end the same way, and each holds all that it has read.
		return false
	}
	var (
		mu      sync.RWMutex
		givenUp bool
	)
	deliverInTime := func(result checks.Result) {
		mu.RLock()
		defer mu.RUnlock()
		if !givenUp {
			deliver(result)
		}
	}
	// ended gets what the check panicked with, and where, or "".
	ended := make(chan string, 1)
	go func() {
		defer func() { ended <- describePanic(recover()) }()
		if streamer, streams := c.Check.(checks.Streamer); streams {
			streamer.Stream(ctx, env, deliverInTime)
		} else {
			deliverInTime(c.Observe(ctx, env))
		}
	}()

	var graceEnds <-chan time.Time
	for done := ctx.Done(); ; {
		select {
		case panicked := <-ended:
			if panicked != "" {
				panic(panicked)
			}
			return true
		case <-done:
			done, graceEnds = nil, time.After(checkGrace)
		case <-graceEnds:
			mu.Lock()
			givenUp = true
			mu.Unlock()
			c.overdue.Add(1)
			go func() {
				<-ended
				c.overdue.Add(-1)
			}()
			return false
		}
	}
}

// searches reports whether the check may come to judge an object that it has no finding about.
func (c *check) searches(object checks.Object) bool {
	return slices.ContainsFunc(c.needs.Searches, func(searched checks.Object) bool { return searched.Covers(object) })
}

// reads reports whether the check reads any of the objects that some stands for.
func (c *check) reads(some checks.Object) bool {
	return slices.ContainsFunc(c.needs.Access, func(access checks.Access) bool {
		return some.Covers(access.Object) || access.Object.Covers(some)
	})
}

// probes reports whether the check talks to pods or Services, which may hang.
func (c *check) probes() bool {
	return slices.ContainsFunc(c.needs.Access, func(access checks.Access) bool {
		return access.Subresource != "" && !access.ForRepair
	})
}
