package cluster

import (
	"cmp"
	"context"
	"errors"

	"github.com/driftmend/driftmend/tests/internal/released"
)

// Release is a release of driftmend.
type Release struct {
	// Source is the directory of its files, which other tests share. Do not write there.
	Source string
	// Program is the path of its binary, built with the same flags as Options.Programs.
	Program string
}

// Release returns one of Options.Releases, or why it could not be had.
func (c *Cluster) Release(commit string) (Release, error) {
	release, found := c.plan.Releases[commit]
	if !found {
		return Release{}, errors.New(cmp.Or(c.plan.NoRelease, "the release was not asked for"))
	}
	return release, nil
}

// provideReleases lets the cluster start without them if the checkout has
// no history. A release that is there and does not build is an error.
func (p *plan) provideReleases(ctx context.Context, commits []string) error {
	p.Releases = map[string]Release{}
	for _, commit := range commits {
		root, err := ModuleRoot()
		if err != nil {
			return err
		}
		source, missing := released.Source(ctx, root, commit)
		if missing != nil {
			p.NoRelease = missing.Error()
			return ctx.Err()
		}
		p.Releases[commit] = Release{Source: source, Program: p.path("released", commit, "driftmend")}
		if err := goBuild(ctx, source, p.path("released", commit), false, "./runner/cmd/driftmend"); err != nil {
			return err
		}
	}
	return nil
}
