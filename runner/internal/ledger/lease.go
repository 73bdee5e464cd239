package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

// LeaseName is the name of the Lease that a run holds while it restarts pods.
const LeaseName = "driftmend"

const (
	// Others wait for leaseDuration, and its holder relies on it for less.
	leaseDuration = 15 * time.Second
	leaseReliance = 10 * time.Second
	renewPeriod   = 2 * time.Second
	watchPeriod   = 500 * time.Millisecond
	// worstSkew is further than any clock is off.
	worstSkew = time.Minute
	// releasePatience is short, since an unreleased Lease expires by itself.
	releasePatience = 2 * time.Second
	// leaseTries bounds the writes to acquire it.
	leaseTries = 5
)

// HeldError means that another run holds the Lease.
type HeldError struct{ Holder string }

func (e *HeldError) Error() string { return "another run (" + e.Holder + ") holds the Lease" }

// Lease keeps two runs from spending the same restart budget. It does not use
// client-go's leaderelection, which links every API group and its informers (half
// of the binary), needs the update verb, and waits for ever where we must report.
type Lease struct {
	client   kube.API
	object   checks.Object
	identity string
	// stored is the Lease as last read or written. It is nil if there is none.
	stored *coordinationv1.Lease
	// givenUp is set if that was our own write to release it.
	givenUp bool
	// renewed is when the last successful write was sent.
	renewed atomic.Pointer[time.Time]
	stop    func()
}

// NewLease returns a Lease that is not held. It sends no request.
func NewLease(client kube.API, namespace string) *Lease {
	host, err := os.Hostname()
	if err != nil {
		host = "unnamed" // It only helps a person to find the holder.
	}
	return &Lease{
		client: client, identity: host + "-" + rand.Text()[:8], stop: func() {},
		object: checks.Object{Kind: checks.Lease, Namespace: namespace, Name: LeaseName},
	}
}

// Held reports whether the Lease is surely ours.
func (l *Lease) Held() bool {
	renewed := l.renewed.Load()
	return renewed != nil && time.Since(*renewed) < leaseReliance
}

// Acquire takes the Lease, and renews it until Release. It waits out a holder
// that has died, and returns a *HeldError once the holder shows itself alive.
// undisturbed is set if nobody has held it since we gave it up.
func (l *Lease) Acquire(ctx context.Context) (undisturbed bool, err error) {
	l.stop()
	for try := range leaseTries {
		// A Lease that we gave up is most likely still free, and the write is refused if it is not.
		undisturbed = try == 0 && l.givenUp
		l.givenUp = false
		if !undisturbed {
			if err = l.awaitFree(ctx); err != nil {
				break
			}
		}
		err = l.write(ctx, l.identity)
		if err == nil || kube.Refused(err) {
			break
		}
	}
	if errors.As(err, new(*HeldError)) {
		return false, err
	}
	if err != nil {
		return false, Explain(err, l.object.Namespace)
	}
	renewing, cancel := context.WithCancel(kube.Urgent(context.WithoutCancel(ctx)))
	stopped := make(chan struct{})
	l.stop = func() { cancel(); <-stopped }
	go func() {
		defer close(stopped)
		l.renew(renewing)
	}()
	return undisturbed, nil
}

// awaitFree times another's Lease by our own clock, unless it is long expired.
func (l *Lease) awaitFree(ctx context.Context) error {
	var (
		rival *coordinationv1.Lease
		since time.Time
	)
	for {
		if err := l.read(ctx); err != nil && rival != nil && ctx.Err() != nil {
			return &HeldError{Holder: l.holder()}
		} else if err != nil {
			return err
		}
		if l.holder() == "" || l.holder() == l.identity {
			return nil
		}
		if rival == nil {
			rival, since = l.stored, time.Now()
		}
		duration := time.Duration(ptr.Deref(l.stored.Spec.LeaseDurationSeconds, 0)) * time.Second
		held := &HeldError{Holder: l.holder()}
		switch {
		case time.Since(ptr.Deref(l.stored.Spec.RenewTime, metav1.MicroTime{}).Time) > duration+worstSkew:
			return nil
		case duration > leaseDuration || l.stored.ResourceVersion != rival.ResourceVersion:
			return held
		case time.Since(since) > duration:
			return nil
		}
		select {
		case <-ctx.Done():
			return held
		case <-time.After(watchPeriod):
		}
	}
}

// renew needs to report no failure: Held turns false, and Acquire then meets it.
func (l *Lease) renew(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(renewPeriod):
		}
		if err := l.rewrite(ctx, l.identity); errors.As(err, new(*HeldError)) {
			l.renewed.Store(nil)
			return
		}
	}
}

// Release gives the Lease up, if it was ever taken.
func (l *Lease) Release(ctx context.Context) error {
	l.stop()
	if l.renewed.Load() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releasePatience)
	defer cancel()
	defer l.renewed.Store(nil)
	if err := l.rewrite(ctx, ""); err != nil {
		return fmt.Errorf("release the Lease: %w", err)
	}
	l.givenUp = true
	return nil
}

// rewrite writes a Lease that we hold. A conflict may be with an earlier write of
// our own, whose reply was lost.
func (l *Lease) rewrite(ctx context.Context, holder string) error {
	ctx, cancel := context.WithTimeout(ctx, renewPeriod)
	defer cancel()
	if err := l.write(ctx, holder); !kube.Outdated(err) {
		return err
	}
	if err := l.read(ctx); err != nil {
		return err
	}
	if l.holder() != l.identity {
		return &HeldError{Holder: l.holder()}
	}
	return l.write(ctx, holder)
}

func (l *Lease) holder() string {
	if l.stored == nil {
		return ""
	}
	return ptr.Deref(l.stored.Spec.HolderIdentity, "")
}

func (l *Lease) read(ctx context.Context) error {
	stored, err := checks.Get[coordinationv1.Lease](ctx, l.client, l.object)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	l.stored = stored
	return nil
}

func (l *Lease) write(ctx context.Context, holder string) (err error) {
	now := time.Now()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: l.object.Namespace, Name: l.object.Name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
			RenewTime: new(metav1.NewMicroTime(now)),
		},
	}
	if writer := l.client.Writer(false); l.stored == nil {
		err = writer.Create(ctx, checks.Lease, lease)
	} else {
		at := kube.Version{Object: l.object, ResourceVersion: l.stored.ResourceVersion}
		err = kube.Set(ctx, writer, at, lease, kube.Field[coordinationv1.LeaseSpec]{Path: "/spec", Value: lease.Spec})
	}
	if err == nil {
		l.stored = lease
		l.renewed.Store(&now)
	}
	return err
}
