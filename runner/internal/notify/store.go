package notify

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/rs/zerolog"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

const (
	// LeaseName names the object that holds the records, in the state namespace.
	LeaseName = "driftmend-notify"
	// annotationPrefix comes before a destination's urlEnv in the key of its record.
	annotationPrefix = "notified.driftmend.io/"
	// storeTimeout bounds a read and its write, so that a webhook that hangs does not hold back the news of itself.
	storeTimeout = 5 * time.Second
)

// Needs returns the permissions that a Notifier uses.
func Needs(stateNamespace string) (needs checks.Needs) {
	lease := leaseIn(stateNamespace)
	needs.Write("create", lease.Sibling(checks.Lease, ""))
	needs.Write("get", lease)
	needs.Write("patch", lease)
	return needs
}

func leaseIn(namespace string) checks.Object {
	return checks.Object{Kind: checks.Lease, Namespace: namespace, Name: LeaseName}
}

// store keeps one destination's record in an annotation.
//
// The object is a Lease that nobody holds. The webhook that a message is about may refuse writes to ConfigMaps and
// Secrets, but few webhooks intercept Leases, since the control plane's own elections depend on them.
type store struct {
	client kube.API
	lease  checks.Object
	urlEnv string
	log    zerolog.Logger
}

var errBusy = errors.New("another run is sending notifications")

// update replaces the record with what change makes of it, by compare-and-swap. It starts over
// after a conflict, or if change returns errBusy, for a little longer than one delivery can take.
func (s store) update(ctx context.Context, change func(record) (record, error)) error {
	const pause, limit = 200 * time.Millisecond, longestDelivery + time.Second
	var last error
	err := wait.PollUntilContextTimeout(ctx, pause, limit, true, func(context.Context) (done bool, _ error) {
		last = s.tryUpdate(ctx, change)
		lostRace := errors.Is(last, errBusy) || apierrors.IsConflict(last) || apierrors.IsAlreadyExists(last)
		return !lostRace, nil
	})
	return errors.Join(last, err)
}

func (s store) tryUpdate(ctx context.Context, change func(record) (record, error)) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	lease, err := checks.Get[coordinationv1.Lease](ctx, s.client, s.lease)
	if apierrors.IsNotFound(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: s.lease.Namespace, Name: s.lease.Name}}
	} else if err != nil {
		return err
	}

	key := annotationPrefix + s.urlEnv
	stored, err := decodeRecord(lease.Annotations[key])
	if err != nil {
		s.log.Warn().Err(err).Msg("the record of notifications is damaged, so all that is wrong is sent again")
	}
	changed, err := change(stored)
	if err != nil {
		return err
	}
	text, err := changed.encode()
	if err != nil || text == lease.Annotations[key] {
		return err
	}

	if lease.ResourceVersion == "" {
		lease.Annotations = map[string]string{key: text}
		return s.client.Writer(false).Create(ctx, checks.Lease, lease)
	}
	body, err := annotationPatch(lease.ResourceVersion, key, text)
	if err != nil {
		return err
	}
	return s.client.Writer(false).Patch(ctx, s.lease, types.MergePatchType, body, nil)
}

// annotationPatch returns a merge patch that sets one annotation, or removes it if value is empty.
func annotationPatch(resourceVersion, key, value string) ([]byte, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = resourceVersion
	patch.Metadata.Annotations = map[string]*string{key: nil}
	if value != "" {
		patch.Metadata.Annotations[key] = &value
	}
	return json.Marshal(patch)
}
