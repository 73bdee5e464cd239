package revision

import (
	"maps"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/source"
)

var db = checks.Object{Kind: checks.Secret, Namespace: "shop", Name: "db"}

// story is one Secret, one pod that uses it, and the ledger, through time.
type story struct {
	now     time.Time
	writes  int
	use     use
	content source.Source
	record  sourceRecord
	pod     *apps.Pod
}

func newStory(key string, optional bool) *story {
	u := newUse(db.Kind, db.Name, key, &optional)
	u.source, u.container = db, "app"
	return &story{now: time.Date(2030, time.June, 1, 0, 0, 0, 0, time.UTC), use: u, content: source.Source{Object: db}}
}

func (s *story) wait() *story {
	s.now = s.now.Add(time.Minute)
	return s
}

// write dates the data as the API server does: not when it changes nothing, or only removes a key.
func (s *story) write(pairs ...string) *story {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	onlyRemoves := s.content.Exists && len(data) <= len(s.content.Data)
	for key, value := range data {
		old, had := s.content.Data[key]
		onlyRemoves = onlyRemoves && had && string(old) == string(value)
	}
	s.writes++
	s.content.Exists, s.content.Data, s.content.ResourceVersion = true, data, strconv.Itoa(s.writes)
	if !onlyRemoves {
		s.content.DataTime = s.now
	}
	return s
}

// annotate is a write by the data's owner that leaves the data as it is.
func (s *story) annotate(note string) *story {
	s.writes++
	s.content.Metadata, s.content.DataTime, s.content.ResourceVersion = []byte(note), s.now, strconv.Itoa(s.writes)
	return s
}

func (s *story) delete() *story {
	s.content = source.Source{Object: db}
	return s
}

func (s *story) start() *story {
	s.pod = &apps.Pod{
		Object: db.Sibling(checks.Pod, "pod"), Created: s.now, Ready: true,
		Containers: []apps.Container{{Name: "app", Started: s.now}},
	}
	return s
}

// roll starts a pod with the labels that a finding asks for.
func (s *story) roll(finding checks.Finding) *story {
	restart, _ := finding.Repairs[0].Action.(checks.Restart)
	s.start().pod.Labels = maps.Clone(restart.Labels)
	return s
}

func (s *story) rollNow() *story {
	finding, _ := s.judge()
	return s.roll(finding)
}

// skewed has the pod's node date its start by a clock that is off.
func (s *story) skewed(by time.Duration) *story {
	s.pod.Containers[0].Started = s.pod.Containers[0].Started.Add(by)
	return s
}

func (s *story) crashAgain() *story {
	s.pod.Ready, s.pod.Containers[0].Started = false, s.now
	return s
}

// restoredAfter lets things happen, and then puts the ledger back as it was.
func (s *story) restoredAfter(happen func(*story)) *story {
	backup := s.record
	happen(s)
	s.record = backup
	return s
}

// observe is one repairing run's observation.
func (s *story) observe() *story {
	s.judge()
	return s
}

func (s *story) judge() (finding checks.Finding, stored bool) {
	keys := sets.New(s.use.key)
	v := newSourceState(s.record, s.content, keys, keys, s.now)
	s.record = v.record
	workload := &apps.Workload{Object: db.Sibling(checks.Deployment, "shop"), Desired: 1}
	e := evaluator{Options: Options{Deadline: time.Hour}, sources: map[checks.Object]*sourceState{db: v}, remembers: true}
	rollout := apps.Rollout{Workload: workload, Current: []*apps.Pod{s.pod}}
	return e.verdict(trackedWorkload{workload: workload, uses: []use{s.use}}, rollout, s.now), v.updated
}
