package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const (
	// patience is how long Eventually waits. It is long because a passing test
	// never uses it up, and parallel tests share few cores.
	patience     = 90 * time.Second
	pollInterval = 100 * time.Millisecond
)

// Scenario is one test's share of the cluster.
type Scenario struct {
	// Cluster is shared with the other tests of the package.
	Cluster *cluster.Cluster
	// Namespace is the test's own, and the default for its objects.
	Namespace string
	// StateNamespace is where driftmend keeps its ledger in this test.
	StateNamespace string

	// Patience, if set, replaces the time that Eventually waits.
	Patience time.Duration
	// KeepsObjects leaves them in the test's namespaces when it ends, where they are too many to delete.
	KeepsObjects bool

	t      *testing.T
	client objects.Client
}

var (
	serial      atomic.Int64
	notDNSLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

// New gives the test its namespaces. It does not call t.Parallel: a test that
// disturbs the whole cluster leaves that out, and so runs alone.
func New(t *testing.T) *Scenario {
	t.Helper()
	if shared.missing != nil {
		Skip(t, shared.missing.Error())
	}
	require.NotNil(t, shared.cluster, "TestMain must call scenario.Main")
	require.NoError(t, watchSources())

	s := &Scenario{Cluster: shared.cluster, t: t}
	name := notDNSLabel.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	s.Namespace = uniqueName(strings.Trim(name[:min(len(name), 20)], "-"))
	s.StateNamespace = s.Namespace + "-state"
	s.client = objects.Client{Dynamic: s.Cluster.Dynamic, Namespace: s.Namespace, FieldManager: "scenario"}
	s.createNamespace(s.StateNamespace)
	s.createNamespace(s.Namespace)
	return s
}

// NewWithPods is New for a test that needs real pods. It skips where no node runs.
func NewWithPods(t *testing.T) *Scenario {
	t.Helper()
	if c := shared.cluster; c != nil && c.Level < cluster.Node {
		Skip(t, "needs real pods: "+c.NoNode)
	}
	return New(t)
}

// NewNamespace gives the test one more namespace.
func (s *Scenario) NewNamespace() string {
	s.t.Helper()
	name := uniqueName(s.Namespace)
	s.createNamespace(name)
	return name
}

// Tool returns the path of a program that Main was asked for, or skips the test.
func (s *Scenario) Tool(tool tools.Tool) string {
	s.t.Helper()
	path, err := s.Cluster.Tool(tool)
	if err != nil {
		Skip(s.t, err.Error())
	}
	return path
}

// Cleanup has do called when the test ends.
func (s *Scenario) Cleanup(do func()) { s.t.Cleanup(do) }

// As returns the same scenario, writing under another field manager.
func (s *Scenario) As(fieldManager string) *Scenario {
	other := *s
	other.client.FieldManager = fieldManager
	return &other
}

// Eventually waits until condition holds.
func (s *Scenario) Eventually(description string, condition func() bool) {
	s.t.Helper()
	s.EventuallySucceeds(description, func() error {
		if !condition() {
			return errNotYet
		}
		return nil
	})
}

var errNotYet = errors.New("still false")

// EventuallySucceeds waits until attempt returns nil, and else reports its last error.
func (s *Scenario) EventuallySucceeds(description string, attempt func() error) {
	s.t.Helper()
	patience := cmp.Or(s.Patience, patience)
	deadline := time.Now().Add(patience)
	for ticks := time.Tick(pollInterval); ; <-ticks {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("waited %v until %s: %v", patience, description, err)
		}
	}
}

// NextSecond waits until the clock shows a new second. The API keeps times in
// whole seconds, so this separates what came before from what comes after.
func (s *Scenario) NextSecond() {
	s.t.Helper()
	start := time.Now().Unix()
	s.Eventually("the next second", func() bool { return time.Now().Unix() > start })
}

func uniqueName(prefix string) string {
	return fmt.Sprintf("%s-%d", prefix, serial.Add(1))
}

func (s *Scenario) createNamespace(name string) {
	s.t.Helper()
	// It stays after the test: deleting one costs more than most tests do.
	require.NoError(s.t, s.client.Create(s.t.Context(), objects.Namespace(name)))
	s.t.Cleanup(func() {
		if s.KeepsObjects {
			return
		}
		ctx := context.WithoutCancel(s.t.Context())
		if s.t.Failed() {
			s.logPods(ctx, name)
		}
		s.stopWorkloads(ctx, name)
	})
	if s.Cluster.Level < cluster.ControlPlane {
		return
	}
	// Pods need both, and a late write of either could meet the test's webhook.
	core := s.Cluster.Kube.CoreV1()
	s.EventuallySucceeds("namespace "+name+" is furnished", func() error {
		_, accountErr := core.ServiceAccounts(name).Get(s.t.Context(), "default", metav1.GetOptions{})
		_, caErr := core.ConfigMaps(name).Get(s.t.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		return errors.Join(accountErr, caErr)
	})
}

func (s *Scenario) stopWorkloads(ctx context.Context, namespace string) {
	now := metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	for _, resource := range []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("deployments"),
		appsv1.SchemeGroupVersion.WithResource("replicasets"),
		appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		appsv1.SchemeGroupVersion.WithResource("daemonsets"),
		batchv1.SchemeGroupVersion.WithResource("cronjobs"),
		batchv1.SchemeGroupVersion.WithResource("jobs"),
		corev1.SchemeGroupVersion.WithResource("pods"),
	} {
		err := s.Cluster.Dynamic.Resource(resource).Namespace(namespace).DeleteCollection(ctx, now, metav1.ListOptions{})
		assert.NoError(s.t, err, "delete %s", resource.Resource)
	}
}
