package checks

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// LabelPrefix starts every label that driftmend puts on a pod template, so
	// that one deployer rule can keep them all.
	LabelPrefix = "revision.driftmend.io/"
	// RestartLabel rolls a workload that no revision label would.
	RestartLabel = LabelPrefix + "restart"
	// FieldManager is the name under which driftmend writes.
	FieldManager = "driftmend"
)

// A Repair is one way to cure a finding.
type Repair struct {
	// Name says what is done, such as "touch configmap/proxy". It must stay the
	// same from one observation to the next.
	Name   string
	Action Action
	// RepeatUntil asks for a harmless action to be repeated until then. It is for
	// an action that fails only while, say, the kubelet has yet to refresh a volume.
	RepeatUntil time.Time
	// After holds the repair back until its finding has had the same reason for this long.
	After time.Duration
	// AfterRefusal lets a Restart go ahead although an earlier Call or Exec has refused the config.
	AfterRefusal bool
}

// An Action is a Patch, Touch, Call, Exec, Restart, Issue, Promote, Put or Delete.
type Action interface{ isAction() }

// Patch sets one field. Patches of one object are merged into one request.
type Patch struct {
	Object          Object
	ResourceVersion string
	// Path is a JSON pointer, and Value the string to put there.
	Path, Value string
	// Diff shows the change to a reader.
	Diff []string
	// Owner last wrote the field.
	Owner Owner
}

// Owner is the field manager that last wrote a field which driftmend writes too.
type Owner struct {
	Manager string
	// Applies is set for server-side apply, which our write will conflict with.
	Applies bool
	// Cure names the setting that makes the manager leave the field alone.
	Cure string
}

// Touch sets one annotation, so that whoever watches the object acts again.
// With no ResourceVersion the object is absent, and an empty ConfigMap is created.
type Touch struct {
	Object          Object
	ResourceVersion string
}

// Put creates a Secret or ConfigMap that is driftmend's own. With a ResourceVersion it exists, and its data,
// labels and annotations are replaced.
type Put struct {
	Object          Object
	ResourceVersion string
	// Content returns the object. It is a function so that no printed repair shows a value.
	Content func() runtime.Object
	// Pause is how long the API servers need to learn of the write. Nothing is observed again before.
	Pause time.Duration
}

// Delete deletes an object that is driftmend's own. Pause is as in Put.
type Delete struct {
	Object          Object
	ResourceVersion string
	Pause           time.Duration
}

// Call sends an HTTP request with no body to a port of a pod.
type Call struct {
	Pod          Object
	Port         int32
	Method, Path string
}

// Exec runs a command in a container, with no shell.
type Exec struct {
	Pod       Object
	Container string
	Command   []string
}

// Restart replaces pods. It passes the engine's gate, and all restarts of one workload are merged into one.
// Only Workload is required.
type Restart struct {
	Workload Object
	// Inputs are those that call for the restart.
	Inputs []Input
	// Labels is the whole set of revision labels that the template should
	// carry. With none, the engine sets RestartLabel.
	Labels map[string]string
	// Evict, if set, is the one pod to evict in place of a rollout.
	Evict *PodRef

	// YoungestStale, if set, is the last pod that needs replacing. A restart by eviction spares younger ones.
	YoungestStale *PodRef
	// Spared holds the older pods of an owner that need no replacing, as when each pod has sources of its own.
	Spared []types.UID
	// StaleSince dates the first change that the pods lack, if that is known.
	StaleSince time.Time
	// Mounted names the sources whose files the kubelet refreshes in running pods.
	Mounted []Object
	// Readers names the containers that read the inputs. Empty means any. Only a
	// pod in which one of them has started can be evidence against an input.
	Readers []string
	// After names workloads that must have taken an input before this one does.
	After []Object
	// Contents holds a digest of the data of each input's source, by which copies
	// of a source are known to be alike. It is never stored or shown as it is.
	Contents map[Object][]byte
	// Flapping is set if a source was seen to go back and forth.
	Flapping *Flapping
}

// PodRef names one pod, and no successor of the same name.
type PodRef struct {
	Object
	UID     types.UID
	Created time.Time
}

// Flapping says how a source goes back and forth.
type Flapping struct {
	Source Object
	How    string
}

func (Patch) isAction()   {}
func (Touch) isAction()   {}
func (Put) isAction()     {}
func (Delete) isAction()  {}
func (Call) isAction()    {}
func (Exec) isAction()    {}
func (Restart) isAction() {}
