package faults

import (
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const stormTimeout = 9 * time.Second

var stormArguments = []string{"fix", "--timeout", stormTimeout.String(), "--log-level", "trace"}

var (
	readFaults = []faulty.Fault{
		faulty.Throttle, faulty.Fail, faulty.Fail, faulty.Cut, faulty.Cut, faulty.CutShort, faulty.CutShort, faulty.Stall,
	}
	writeFaults = []faulty.Fault{
		faulty.Conflict, faulty.Conflict, faulty.Throttle, faulty.Fail,
		faulty.Cut, faulty.CutShort, faulty.Stall, faulty.Late,
		faulty.LoseReply(faulty.Cut), faulty.LoseReply(faulty.Fail),
	}
)

// schedule is what goes wrong. A seed fixes the schedule and each runner's
// stream of chances; which request meets which chance is up to the goroutines.
type schedule struct {
	seed uint64
	// readRate and writeRate are the shares of requests that meet a fault.
	readRate, writeRate float64
	runners             []runner
	// evicts has the sidecar repaired by eviction, and not by a rollout.
	evicts bool
	// victim is deleted between its read and its write, and perhaps made again.
	victim    string
	recreated bool
}

type runner struct {
	// signal, unless nil, is sent at this request.
	signal    os.Signal
	atRequest int
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func newSchedule(seed uint64) schedule {
	random := rand.New(rand.NewPCG(seed, 0))
	plan := schedule{
		seed: seed, readRate: pick(random, 0, 0.02, 0.05, 0.15),
		writeRate: pick(random, 0.1, 0.25, 0.5), evicts: pick(random, true, false),
		victim: pick(random, "", "", "", victimWorkload, victimWebhook), recreated: pick(random, true, false),
	}
	for range pick(random, 1, 1, 3) {
		plan.runners = append(plan.runners,
			runner{pick[os.Signal](random, nil, nil, syscall.SIGTERM, syscall.SIGKILL), 1 + random.IntN(150)})
	}
	return plan
}

func (plan schedule) play(i *incident) (results []scenario.Result) {
	var processes []*scenario.Process
	for n, r := range plan.runners {
		var mu sync.Mutex
		random, requests, started := rand.New(rand.NewPCG(plan.seed, uint64(1+n))), 0, make(chan *scenario.Process, 1)
		proxy := i.Through(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			mu.Lock()
			requests++
			fault, signalled := plan.fateOf(request, random), r.signal != nil && requests == r.atRequest
			mu.Unlock()
			if signalled {
				(<-started).Signal(r.signal)
			}
			plan.removeVictimBefore(request, i)
			fault(w, request, server)
		})
		processes = append(processes, i.StartWith(proxy, i.config, stormArguments...))
		started <- processes[n]
	}
	for _, process := range processes {
		results = append(results, process.Wait())
	}
	// A signalled run can end while the proxy still holds its patch. This waits for a
	// removal that is under way and rules out a later one, so the test knows what exists.
	i.removeOnce.Do(func() {})
	return results
}

// removeVictimBefore deletes the victim just before the first patch of it reaches the API server.
func (plan schedule) removeVictimBefore(request *http.Request, i *incident) {
	if plan.victim != "" && request.Method == http.MethodPatch && strings.Contains(request.URL.Path, plan.victim) {
		i.removeOnce.Do(func() { i.remove(plan.victim, plan.recreated) })
	}
}

// fateOf also cuts lists into small pages, so that one can expire half way.
func (plan schedule) fateOf(request *http.Request, random *rand.Rand) faulty.Fault {
	query := request.URL.Query()
	if query.Has("limit") && query.Get("limit") != "1" {
		query.Set("limit", "3")
		request.URL.RawQuery = query.Encode()
	}
	switch chance := random.Float64(); {
	case faulty.IsWrite(request) && chance < plan.writeRate:
		return pick(random, writeFaults...)
	case query.Has("continue") && chance < plan.readRate:
		return faulty.Expire
	case !faulty.IsWrite(request) && chance > 1-plan.readRate:
		return pick(random, readFaults...)
	}
	return faulty.Pass
}
