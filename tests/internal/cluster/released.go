package cluster

import (
	"context"
	"errors"

	"github.com/driftmend/driftmend/tests/internal/released"
)

// Release is the last release of driftmend.
type Release struct {
	// Source is the directory of its files, which other tests share. Do not write there.
	Source string
	// Program is the path of its binary, built with the same flags as Options.Programs.
	Program string
}

// Release returns what Options.Release asked for, or why it could not be had.
func (c *Cluster) Release() (Release, error) {
	if c.plan.NoRelease != "" {
		return Release{}, errors.New(c.plan.NoRelease)
	}
	return c.plan.Release, nil
}

// provideRelease lets the cluster start without the release if the checkout has
// no history. A release that is there and does not build is an error.
func (p *plan) provideRelease(ctx context.Context, wanted bool) error {
	if !wanted {
		p.NoRelease = "the release was not asked for"
		return nil
	}
	root, err := ModuleRoot()
	if err != nil {
		return err
	}
	source, missing := released.Source(ctx, root)
	if missing != nil {
		p.NoRelease = missing.Error()
		return ctx.Err()
	}
	p.Release = Release{Source: source, Program: p.path("released", "driftmend")}
	return goBuild(ctx, source, p.path("released"), false, "./runner/cmd/driftmend")
}
