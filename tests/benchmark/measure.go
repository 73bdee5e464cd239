package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"slices"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/driftmend/driftmend/tests/internal/cluster"
)

// sample is one measurement.
type sample struct {
	took time.Duration
	outcome
	traffic
}

// outcome is what only the contender can tell about its round.
type outcome struct {
	// cpu and peakKB are 0 for bare requests, which the benchmark's own process sends.
	cpu    time.Duration
	peakKB int
	// unfinished says that the benchmark stopped waiting for the work.
	unfinished bool
}

// traffic is what the API server has counted.
type traffic struct {
	requests, secretReads, writes, events int
	// authorized counts the requests that RBAC has allowed, a watch when it begins.
	authorized int
}

// contender does the work once.
type contender func(context.Context) (outcome, error)

// entrant is a contender that needs the scene set before each round.
type entrant struct {
	name    string
	prepare func(context.Context) (contender, error)
	// stop, if set, ends what the round started. Its time is not counted.
	stop func() error
}

// race has the entrants take turns, so that a slow spell of the machine meets them all.
func (b *bench) race(ctx context.Context, work string, rounds int, entrants ...entrant) error {
	samples := make([][]sample, len(entrants))
	for range rounds {
		for i, e := range entrants {
			s, err := b.sample(ctx, e)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", work, e.name, err)
			}
			log.Printf("%s, %s: %s, %d requests, %d kB", work, e.name, s.took.Round(time.Millisecond), s.requests, s.peakKB)
			samples[i] = append(samples[i], s)
		}
	}
	for i, e := range entrants {
		b.table.add(work, e.name, samples[i])
	}
	return nil
}

func (b *bench) sample(ctx context.Context, e entrant) (s sample, err error) {
	stop := func() error { return nil }
	if e.stop != nil {
		stop = sync.OnceValue(e.stop)
	}
	defer func() { err = cmp.Or(err, stop()) }()
	do, err := e.prepare(ctx)
	if err != nil {
		return s, err
	}
	before, err := b.traffic(ctx)
	if err != nil {
		return s, err
	}
	began := time.Now()
	if s.outcome, err = do(ctx); err != nil {
		return s, err
	}
	s.took = time.Since(began)
	// Before counting, since a process that goes on would add to the requests.
	if err := stop(); err != nil {
		return s, err
	}
	after, err := b.traffic(ctx)
	s.traffic = traffic{
		after.requests - before.requests, after.secretReads - before.secretReads,
		after.writes - before.writes, after.events - before.events,
		after.authorized - before.authorized,
	}
	return s, err
}

// perBuild makes an entrant of each build of driftmend.
func (b *bench) perBuild(enter func(build) entrant) (entrants []entrant) {
	for _, each := range b.builds {
		entrants = append(entrants, enter(each))
	}
	return entrants
}

// nothing is the contender of a process that acts by itself.
func nothing(context.Context) (outcome, error) { return outcome{}, nil }

func ready(name string, do contender) entrant {
	return entrant{name: name, prepare: func(context.Context) (contender, error) { return do, nil }}
}

// traffic reads the API server's own counters, which cost less than an audit
// log. They include a few requests of its own each minute.
func (b *bench) traffic(ctx context.Context) (t traffic, err error) {
	text, err := b.Kube.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return t, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels, count := map[string]string{}, int(metric.GetCounter().GetValue())
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		resource, verb := labels["resource"], labels["verb"]
		reads := verb == "GET" || verb == "LIST" || verb == "WATCH" || verb == "CONNECT"
		switch {
		case resource == "leases" && verb == "PUT": // The API server's heartbeat.
			continue
		case reads && resource == "secrets":
			t.secretReads += count
		case !reads && resource == "events":
			t.events += count
		case !reads:
			t.writes += count
		}
		t.requests += count
	}
	for _, metric := range families["apiserver_authorization_decisions_total"].GetMetric() {
		if slices.ContainsFunc(metric.GetLabel(), func(label *dto.LabelPair) bool { return label.GetValue() == "RBAC" }) {
			t.authorized += int(metric.GetCounter().GetValue())
		}
	}
	return t, err
}

// awaitQuiet waits until the API server has stopped writing by itself, as it
// does to establish CRDs.
func (b *bench) awaitQuiet(ctx context.Context) error {
	last := -1
	for range time.Tick(3 * time.Second) {
		now, err := b.traffic(ctx)
		if err != nil || now.writes == last {
			return err
		}
		last = now.writes
	}
	return nil
}

// bareClient has a connection of its own, as a new process would.
func (b *bench) bareClient() (kubernetes.Interface, error) {
	config := b.ConfigFor(cluster.Admin)
	config.ContentType = runtime.ContentTypeProtobuf
	// Any dialer keeps client-go from sharing its cached transport.
	config.Dial = new(net.Dialer).DialContext
	return kubernetes.NewForConfig(config)
}

// untilAllChange returns a contender that does begin, and ends when that has
// ended and the spec of every object of a resource in a namespace has changed.
// Every contender is timed by it, and so bears the cost of its watch.
func (b *bench) untilAllChange(
	ctx context.Context, resource schema.GroupVersionResource, namespace string, begin contender,
) (contender, error) {
	client, err := metadata.NewForConfig(b.Config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	unchanged := map[string]int64{}
	for _, item := range list.Items {
		unchanged[item.Name] = item.Generation
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion,
		&cache.ListWatch{WatchFuncWithContext: client.Resource(resource).Namespace(namespace).Watch})
	if err != nil {
		cancel()
		return nil, err
	}
	done := make(chan error, 1)
	go func() {
		defer cancel()
		for event := range watcher.ResultChan() {
			item, ok := event.Object.(metav1.Object)
			if ok && event.Type == watch.Modified && item.GetGeneration() > unchanged[item.GetName()] {
				if delete(unchanged, item.GetName()); len(unchanged) == 0 {
					done <- nil
					return
				}
			}
		}
		done <- fmt.Errorf("%d %s did not change", len(unchanged), resource.Resource)
	}()
	return func(ctx context.Context) (outcome, error) {
		result, err := begin(ctx)
		if err != nil {
			return result, err
		}
		return result, <-done
	}, nil
}
