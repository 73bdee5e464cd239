package apps

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
)

func TestRemaining(t *testing.T) {
	now := time.Now()
	ready := func(name, revision string) *Pod {
		return &Pod{Object: checks.Object{Name: name}, revision: revision, Ready: true, Since: now.Add(-5 * time.Second)}
	}
	leaving := &Pod{Object: checks.Object{Name: "db-1"}, revision: "old", Terminating: true}
	rolled := map[string]string{checks.RestartLabel: "1"}
	store := func(change func(*Workload)) *Workload {
		w := &Workload{
			Object: checks.Object{Kind: checks.StatefulSet}, UID: "db", Desired: 2, Observed: true, updateRevision: "new",
		}
		if change != nil {
			change(w)
		}
		return w
	}

	for name, test := range map[string]struct {
		workload *Workload
		pods     []*Pod
		want     string
	}{
		"complete": {store(nil), []*Pod{ready("db-0", "new"), ready("db-1", "new")}, ""},
		"half way": {store(nil), []*Pod{ready("db-0", "old"), ready("db-1", "new")}, "1 of 2 new pods ready"},
		"an old pod lingers": {
			store(func(w *Workload) { w.Desired = 1 }), []*Pod{ready("db-0", "new"), leaving}, "1 old pod not gone yet",
		},
		"up to the partition": {
			store(func(w *Workload) { w.Partition = 1 }), []*Pod{ready("db-0", "old"), ready("db-1", "new")}, "",
		},
		"minReadySeconds": {
			store(func(w *Workload) { w.MinReady = time.Minute }),
			[]*Pod{ready("db-0", "new"), ready("db-1", "new")},
			"0 of 2 new pods ready for 1m0s",
		},
		"not observed": {
			store(func(w *Workload) { w.Observed = false }), []*Pod{ready("db-0", "new"), ready("db-1", "new")},
			"its controller has not acted on the latest change yet",
		},
		"a pod beyond the size": {
			store(func(w *Workload) { w.firstOrdinal = new(int32(1)) }),
			[]*Pod{ready("db-0", "new"), ready("db-1", "new")}, "1 of 2 new pods ready",
		},
		"no controller": {
			store(func(w *Workload) { w.neverObserved = true }), []*Pod{ready("db-0", ""), ready("db-1", "")}, "",
		},
		"no controller, patched": {
			store(func(w *Workload) { w.neverObserved, w.Template.Labels = true, rolled }),
			[]*Pod{ready("db-0", "")}, "0 of 2 new pods ready",
		},
	} {
		rollout := newRollout(test.workload, nil, podIndex{byOwner: map[types.UID][]*Pod{"db": test.pods}})
		assert.Equal(t, test.want, rollout.Remaining(test.workload.Desired, 0, now), name)
	}
}

func TestOfTwoReplicaSetsWithTheTemplateTheOlderIsCurrent(t *testing.T) {
	now, template := time.Now(), NewTemplate(corev1.PodTemplateSpec{})
	sets := []revision{
		{uid: "younger", created: now, digest: template.digest()},
		{uid: "older", created: now.Add(-time.Hour), digest: template.digest()},
		{uid: "oldest, and another", created: now.Add(-2 * time.Hour)},
	}
	assert.EqualValues(t, "older", currentReplicaSet(template, sets).uid)
}

func TestAReplicaSetThatSpellsQuantitiesAnotherWayIsCurrent(t *testing.T) {
	with := func(memory, disk string) Template {
		limits := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}
		scratch := &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse(disk))}
		return NewTemplate(corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: limits}}},
			Volumes:    []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: scratch}}},
		}})
	}
	sets := []revision{{uid: "set", meaning: new(with("1Gi", "1Ki").meaning())}}

	assert.EqualValues(t, "set", currentReplicaSet(with("1073741824", "1024"), sets).uid)
	assert.Empty(t, currentReplicaSet(with("1G", "1Ki"), sets).uid)
	assert.Empty(t, currentReplicaSet(with("1Gi", "1k"), sets).uid)
}

func TestLastProgress(t *testing.T) {
	now := time.Now()
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	for name, test := range map[string]struct {
		pod  Pod
		want time.Time
	}{
		"created":       {pod: Pod{Created: ago(9)}, want: ago(9)},
		"first started": {pod: Pod{Created: ago(9), Containers: []Container{{Started: ago(5)}}}, want: ago(5)},
		"a restart is none": {
			pod: Pod{Created: ago(9), Containers: []Container{{Started: ago(5), Restarted: true}}}, want: ago(9),
		},
		"ready":                       {pod: Pod{Created: ago(9), Ready: true, Since: ago(3)}, want: ago(3)},
		"a node that is ahead":        {pod: Pod{Created: ago(9), Ready: true, Since: ago(-60)}, want: ago(9)},
		"an API server that is ahead": {pod: Pod{Created: ago(-60)}, want: now},
	} {
		rollout := Rollout{Current: []*Pod{&test.pod}}
		assert.Equal(t, test.want, rollout.LastProgress(now), name)
	}
}
