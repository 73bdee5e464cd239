package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/driftmend/driftmend/checks"
)

// server is a Source whose lists are at version 1.
type server struct {
	mu sync.Mutex
	// refusal answers every request, and hangs keeps watches open past their time.
	refusal error
	hangs   bool
	lists   int
	// from holds the version at which each watch began, and open is the latest.
	from []string
	open *apiwatch.RaceFreeFakeWatcher
	// changes is what the set has delivered.
	changes []checks.Object
}

func (s *server) with(do func()) {
	synctest.Wait()
	s.mu.Lock()
	do()
	s.mu.Unlock()
	synctest.Wait()
}

func (s *server) Version(context.Context, checks.Query) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lists++
	return "1", s.refusal
}

func (s *server) Watch(ctx context.Context, _ checks.Query, options metav1.ListOptions) (apiwatch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.from, s.open = append(s.from, options.ResourceVersion), apiwatch.NewRaceFreeFake()
	if !s.hangs {
		// Thousands of calls by time.AfterFunc in fake time can crash the race detector.
		go func(open apiwatch.Interface) {
			if sleep(ctx, time.Duration(*options.TimeoutSeconds)*time.Second) {
				open.Stop()
			}
		}(s.open)
	}
	return s.open, s.refusal
}

var (
	secrets = checks.Object{Kind: checks.Secret, Namespace: "shop"}
	db      = secrets.Sibling(checks.Secret, "db")
)

func at(version string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name, ResourceVersion: version},
	}
}

// watchInFakeTime runs a test beside a set that has just started.
func watchInFakeTime(t *testing.T, s *server, targets []checks.Query, test func(t *testing.T, set *Set)) {
	synctest.Test(t, func(t *testing.T) {
		set := NewSet(s, targets, zerolog.Nop())
		batches, ended := set.Start(t.Context()), make(chan struct{})
		go func() {
			defer close(ended)
			for batch := range batches {
				s.mu.Lock()
				for _, change := range batch {
					s.changes = append(s.changes, change.Object)
				}
				s.mu.Unlock()
			}
		}()
		t.Cleanup(func() { <-ended })
		test(t, set)
	})
}

var shopSecrets = []checks.Query{{Kind: checks.Secret, Namespace: "shop"}}

func TestNothingIsLostWhenAWatchEnds(t *testing.T) {
	status := func(err *apierrors.StatusError) func(*server) {
		return func(s *server) { s.open.Error(&err.ErrStatus) }
	}
	for name, test := range map[string]struct {
		end  func(*server)
		from []string
		want []checks.Object
	}{
		"it is cut":       {func(s *server) { s.open.Stop() }, []string{"1", "7"}, []checks.Object{db}},
		"an error passes": {status(apierrors.NewInternalError(io.EOF)), []string{"1", "7"}, []checks.Object{db}},
		"it expires": {
			status(apierrors.NewResourceExpired("too old")), []string{"1", "1"}, []checks.Object{db, secrets},
		},
		"the server restarts": {func(s *server) {
			s.refusal = io.ErrClosedPipe
			s.open.Stop()
			time.AfterFunc(5*time.Second, func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.refusal = nil
			})
		}, []string{"1", "7", "1"}, []checks.Object{db, secrets}},
	} {
		t.Run(name, func(t *testing.T) {
			s := &server{}
			watchInFakeTime(t, s, shopSecrets, func(t *testing.T, set *Set) {
				s.with(func() { s.open.Modify(at("7")) })
				time.Sleep(time.Minute)

				s.with(func() { test.end(s) })
				time.Sleep(20 * time.Second)

				s.with(func() {
					assert.Equal(t, test.from, s.from)
					assert.Equal(t, test.want, s.changes)
				})
				assert.NoError(t, set.Health())
				assert.Empty(t, set.Findings(checks.Finding{}))
			})
		})
	}
}

func TestASilentWatchFailsHealthUntilOneWorks(t *testing.T) {
	s := &server{hangs: true}
	watchInFakeTime(t, s, shopSecrets, func(t *testing.T, set *Set) {
		time.Sleep(shortestLifetime)
		require.NoError(t, set.Health())

		for range 10 {
			time.Sleep(80 * time.Second)
			require.ErrorContains(t, set.Health(), "the watch of secrets in shop has stopped")
		}
		s.with(func() {
			assert.Contains(t, s.changes, secrets, "what it missed is observed")
			s.hangs = false
		})
		time.Sleep(time.Minute)
		assert.NoError(t, set.Health())
	})
}

func TestWhatCannotBeWatchedIsPolledAndNamed(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "",
		errors.New(`User "u" cannot list resource "secrets"`))
	for verdict, refusal := range map[checks.Status]error{
		checks.Skipped: &checks.RequestError{Access: checks.Access{Verb: "list", Object: secrets}, Err: forbidden},
		checks.Warning: io.ErrClosedPipe,
	} {
		s := &server{refusal: refusal}
		watchInFakeTime(t, s, shopSecrets, func(t *testing.T, set *Set) {
			time.Sleep(5*time.Minute + 20*time.Second)

			findings := set.Findings(checks.Finding{})
			require.Len(t, findings, 1)
			assert.Equal(t, verdict, findings[0].Status)
			assert.Contains(t, findings[0].Message, "secrets in shop")
			assert.NoError(t, set.Health(), "a new process would fare no better")
			s.with(func() {
				assert.InDelta(t, 10, len(s.changes), 1)
				s.refusal = nil
			})
			time.Sleep(time.Minute)
			assert.Empty(t, set.Findings(checks.Finding{}))
		})
	}
}

func TestAKindWhoseCRDIsAbsentIsNoFaultAndIsWatchedOnceItComes(t *testing.T) {
	s := &server{refusal: apierrors.NewNotFound(schema.GroupResource{Resource: "rollouts"}, "")}
	watchInFakeTime(t, s, []checks.Query{{Kind: checks.ArgoRollout}}, func(t *testing.T, set *Set) {
		time.Sleep(time.Hour + time.Second)
		assert.Empty(t, set.Findings(checks.Finding{}))
		assert.True(t, set.LacksCRD(checks.ArgoRollout))
		s.with(func() {
			assert.Empty(t, s.changes)
			assert.Equal(t, 32+int(time.Hour/heartbeatPeriod), s.lists)
			s.refusal = nil
		})

		time.Sleep(shortestLifetime)

		s.with(func() { assert.Equal(t, []checks.Object{{Kind: checks.ArgoRollout}}, s.changes) })
		assert.False(t, set.LacksCRD(checks.ArgoRollout))
	})
}

func TestIdleWatchesSendFewerThanTenRequestsAMinute(t *testing.T) {
	for _, count := range []int{1, 15, 200} {
		s := &server{}
		watchInFakeTime(t, s, slices.Repeat(shopSecrets, count), func(t *testing.T, set *Set) {
			time.Sleep(10 * time.Hour)
			s.with(func() {
				assert.InDelta(t, count+int(10*time.Hour/heartbeatPeriod), s.lists, 1)
				assert.Less(t, len(s.from)+s.lists, 10*600)
				assert.Empty(t, s.changes)
			})
			assert.NoError(t, set.Health())
		})
	}
}

func TestAStormThatNobodyReadsIsMergedAndBounded(t *testing.T) {
	for name, test := range map[string]struct {
		namespaces, waiting int
		rest                Change
	}{
		"in one namespace": {1, maxWaitingIn, Change{Object: checks.NamespaceObject("team-0"), Flood: true}},
		"in many":          {100, maxWaiting, Change{}},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue()
			for i := range 10 * maxWaiting {
				secret := checks.Object{Kind: checks.Secret, Namespace: fmt.Sprint("team-", i%test.namespaces), Name: "0"}
				q.add(Change{Object: secret})
				q.add(Change{Object: secret.Sibling(checks.Secret, fmt.Sprint(i))})
			}
			assert.LessOrEqual(t, len(q.recent), maxWaiting, name)

			batches := make(chan []Change)
			go q.deliver(t.Context(), batches)
			var all []Change
			for len(all) <= test.waiting {
				all = append(all, <-batches...)
			}

			require.Len(t, all, test.waiting+1, name)
			all[test.waiting].At = time.Time{}
			assert.Equal(t, test.rest, all[test.waiting], name)
			assert.Empty(t, q.waitingIn, name)
		})
	}
}

func TestEventsNameWhatFindingsName(t *testing.T) {
	ownedBy := func(kind, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: "shop", Name: "one",
			Labels:          map[string]string{"pod-template-hash": "5d4f8", "rollouts-pod-template-hash": "6c7b9"},
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}},
		}
	}
	for _, test := range []struct {
		kind checks.Kind
		meta metav1.ObjectMeta
		want string
	}{
		{checks.Pod, ownedBy("ReplicaSet", "web-5d4f8"), "Deployment shop/web"},
		{checks.Pod, ownedBy("ReplicaSet", "web-6c7b9"), "Rollout shop/web"},
		{checks.Pod, ownedBy("StatefulSet", "db"), "StatefulSet shop/db"},
		{checks.Pod, ownedBy("ReplicaSet", "bare"), "Pod shop/one"},
		{checks.Pod, ownedBy("Job", "once"), "Pod shop/one"},
		{checks.Pod, metav1.ObjectMeta{Namespace: "shop", Name: "one"}, "Pod shop/one"},
		{
			checks.EndpointSlice,
			metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"kubernetes.io/service-name": "api"}},
			"Service shop/api",
		},
		{checks.EndpointSlice, metav1.ObjectMeta{Namespace: "shop"}, ""},
	} {
		change, matters := newTranslator(test.kind).translate(&test.meta, false)
		if assert.Equal(t, test.want != "", matters, test.meta) && matters {
			assert.Equal(t, test.want, change.Object.String())
		}
	}
}

func TestOnlyAStatusUpdateOfAWorkloadIsStatusOnly(t *testing.T) {
	events, meta := newTranslator(checks.StatefulSet), &metav1.ObjectMeta{UID: "1", Generation: 1}
	statusOnly := func(deleted bool) bool {
		change, _ := events.translate(meta, deleted)
		return change.StatusOnly
	}
	for _, edit := range []func(){
		func() {},
		func() { meta.Generation++ },
		func() { meta.Labels = map[string]string{"a": "b"} },
		func() { meta.Labels, meta.Annotations = nil, meta.Labels },
	} {
		edit()
		assert.False(t, statusOnly(false))
		assert.True(t, statusOnly(false))
	}
	assert.False(t, statusOnly(true))
	assert.Empty(t, events.declared)
}

func TestOnlyANewOrRelabelledPodMayHaveComeUnderASelector(t *testing.T) {
	events, meta := newTranslator(checks.Pod), &metav1.ObjectMeta{UID: "1"}
	podLabels := func(deleted bool) bool {
		change, _ := events.translate(meta, deleted)
		return change.PodLabels
	}
	assert.True(t, podLabels(false))
	meta.Annotations = map[string]string{"a": "b"}
	assert.False(t, podLabels(false))
	meta.Labels = meta.Annotations
	assert.True(t, podLabels(false))
	assert.False(t, podLabels(true))
	assert.Empty(t, events.declared)
}

func TestTargetsAreAsNarrowAsTheReads(t *testing.T) {
	web := db.Sibling(checks.Deployment, "web")
	var needs checks.Needs
	needs.Read(db)
	needs.Roll(web)
	needs.Read(checks.Object{Kind: checks.Pod})
	needs.Write("patch", db.Sibling(checks.ConfigMap, "touched"))
	needs.Read(checks.Object{Kind: checks.APIService, Name: "covered"})
	needs.List("", checks.APIService)

	assert.Equal(t, []checks.Query{
		{Kind: checks.APIService},
		{Kind: checks.Namespace, Name: "shop"},
		{Kind: checks.Deployment, Namespace: "shop", Name: "web"},
		{Kind: checks.Pod, Namespace: "shop"},
		{Kind: checks.Secret, Namespace: "shop", Name: "db"},
		{Kind: checks.Secret, Namespace: "state", Labels: "driftmend.io/ledger"},
	}, Targets(needs, "state"))
}
