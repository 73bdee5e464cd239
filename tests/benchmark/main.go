// Command benchmark builds fleets on a real API server, and measures driftmend
// beside its last release, bare parallel requests, and any peer whose binary it is given.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/released"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const driftmendPackage = "./runner/cmd/driftmend"

// bench is one run of the benchmark.
type bench struct {
	*cluster.Cluster
	// builds holds today's driftmend, and then the release unless it is left out.
	builds []build
	// These are the paths of binaries. A peer with none is left out.
	wave, reloader, cainjector string

	rounds int
	sizes  []int
	works  []string
	table  table

	realistic realisticOptions
	watching  watchingOptions
}

// aloneWorks each need a cluster of their own.
var aloneWorks = map[string]func(*bench, context.Context) error{
	"realistic": (*bench).measureRealistic, "sidecars": (*bench).measureSidecars, "watching": (*bench).measureWatching,
	"contexts": (*bench).measureContexts, "owners": (*bench).measureOwners, "fallback": (*bench).measureFallback,
	"replicas": (*bench).measureReplicas, "neighbours": (*bench).measureNeighbours,
}

func aloneNames() string { return strings.Join(slices.Sorted(maps.Keys(aloneWorks)), ", ") }

func main() {
	b := &bench{sizes: []int{500, 5000}}
	binary := flag.String("driftmend", "", "measure this `binary`, and not one built from the checkout")
	withRelease := flag.Bool("release", true, "also measure the last release, built from the git history")
	flag.StringVar(&b.wave, "wave", "", "also measure this `binary` of Wave")
	flag.StringVar(&b.reloader, "reloader", "", "also measure this `binary` of Reloader, once, on fleets of up to 500")
	flag.StringVar(&b.cainjector, "cainjector", "", "also measure this `binary` of cainjector")
	flag.IntVar(&b.rounds, "rounds", 5, "take the median of this many")
	works := flag.String("works", "webhooks,fleets,crowd", "what to measure; crowd uses the last fleet; "+
		aloneNames()+" each need a cluster of their own, and so a run of their own")
	flag.Func("sizes", "the numbers of Deployments, rising (default 500,5000)", b.setSizes)
	b.realistic.addFlags()
	b.watching.addFlags()
	flag.Parse()
	b.works = strings.Split(*works, ",")
	if err := b.validate(); err != nil {
		log.Printf("%v; -h lists the flags", err)
		os.Exit(2)
	}

	// These works measure today's code alone.
	*withRelease = *withRelease && !slices.Contains([]string{"contexts", "owners", "fallback", "replicas", "neighbours"},
		b.works[0])
	// No controller runs, so that the two cores serve only the contender and the API server.
	options := cluster.Options{Level: cluster.API, NoAudit: true, Programs: []string{driftmendPackage}}
	if b.works[0] == "fallback" {
		// A halt needs a rollout.
		options.Level, options.AdmissionPolicies, options.Tools = cluster.ControlPlane, true, []tools.Tool{tools.Helm4}
	}
	if *withRelease {
		options.Releases = []string{released.Last}
	}
	code, err := cluster.Run(options, func(c *cluster.Cluster) int {
		b.Cluster, b.builds = c, []build{{driftmend, cmp.Or(*binary, c.Program(driftmendPackage))}}
		if *withRelease {
			last, err := c.Release(released.Last)
			if err != nil {
				log.Printf("%v\n-release=false leaves the release out", err)
				return 1
			}
			b.builds = append(b.builds, build{release, last.Program})
		}
		err := b.run(context.Background())
		fmt.Print(b.table.String())
		if err != nil {
			log.Print(err)
			return 1
		}
		return 0
	})
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func (b *bench) validate() error {
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag", flag.Arg(0))
	}
	if b.rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	for _, work := range b.works {
		alone := aloneWorks[work] != nil
		if !alone && !slices.Contains([]string{"webhooks", "fleets", "crowd"}, work) {
			return fmt.Errorf("-works: %q is none of webhooks, fleets, crowd, %s", work, aloneNames())
		}
		if alone && len(b.works) > 1 {
			return fmt.Errorf("-works: %s must run alone, since a pass would read the other works' objects too", work)
		}
	}
	if (b.works[0] == "watching" || b.works[0] == "neighbours") && b.realistic.workloads < reactionsPerRound*b.rounds {
		return fmt.Errorf("-workloads must be at least %d times -rounds, since each reaction has a Deployment of its own",
			reactionsPerRound)
	}
	return errors.Join(b.realistic.validate(), b.watching.validate())
}

func (b *bench) setSizes(list string) error {
	b.sizes = nil
	for text := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < 1 || len(b.sizes) > 0 && size <= b.sizes[len(b.sizes)-1] {
			return fmt.Errorf("%q is not a number above the one before it", text)
		}
		b.sizes = append(b.sizes, size)
	}
	return nil
}

func (b *bench) run(ctx context.Context) error {
	if err := b.furnish(ctx); err != nil {
		return err
	}
	if measure := aloneWorks[b.works[0]]; measure != nil {
		return measure(b, ctx)
	}
	if slices.Contains(b.works, "webhooks") {
		if err := errors.Join(b.webhooks(ctx), b.audits(ctx)); err != nil {
			return err
		}
	}
	if !slices.Contains(b.works, "fleets") && !slices.Contains(b.works, "crowd") {
		return nil
	}
	if err := b.addSecrets(ctx, "unrelated", 5000, 10_000); err != nil {
		return err
	}
	f := &fleet{bench: b}
	for _, size := range b.sizes {
		if err := f.grow(ctx, size); err != nil {
			return err
		}
		if slices.Contains(b.works, "fleets") {
			if err := f.measure(ctx); err != nil {
				return err
			}
		}
	}
	if slices.Contains(b.works, "crowd") {
		return f.crowd(ctx)
	}
	return nil
}
