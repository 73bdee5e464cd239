package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/findings"
)

// check is a Check, and how far it has come.
type check struct {
	checks.Check
	needs checks.Needs
	// slots bounds the units that are worked on at once, since each holds all that it has read.
	slots chan struct{}
	// inPass is set during a pass, and hasPassed once one has ended.
	inPass, hasPassed atomic.Bool
	// lastPass is how long the latest pass took, until an update has told of it.
	lastPass atomic.Pointer[time.Duration]
}

func newCheck(c checks.Check, scope checks.Scope) *check {
	return &check{Check: c, needs: c.Needs(scope), slots: make(chan struct{}, parallel.Limit)}
}

func (c *check) passKey() findings.Key { return findings.Key{Check: c.Name()} }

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
