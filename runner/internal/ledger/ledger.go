// Package ledger is driftmend's only state: what sources held, and which
// restarts were made. It is kept in Secrets in the state namespace.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

const (
	// Name is the start of every shard's name.
	Name = "driftmend-ledger"
	// Label marks the shards.
	Label = "driftmend.io/ledger"
)

// Ledger is the stored state as one run last read or wrote it. It is for one goroutine.
type Ledger struct {
	Sources   checks.Records
	Histories map[checks.Object]History

	client    kube.API
	namespace string
	shards    shards
	// historySizes holds the bytes of each history, and historyBytes their sum by namespace.
	historySizes map[checks.Object]int
	historyBytes map[string]int
	// prunedAt is when all histories were last pruned.
	prunedAt time.Time
	// inSync is false until the ledger has been read, and after a write has failed.
	inSync bool
}

// New returns a ledger that has not been read. It sends no request.
func New(client kube.API, namespace string) *Ledger {
	return &Ledger{
		Sources: checks.Records{}, Histories: map[checks.Object]History{},
		client: client, namespace: namespace, shards: shards{},
		historySizes: map[checks.Object]int{}, historyBytes: map[string]int{},
	}
}

// Load reads the ledger. Its error is a *checks.LedgerError.
func Load(ctx context.Context, client kube.API, namespace string) (*Ledger, error) {
	l := New(client, namespace)
	_, err := l.Refresh(ctx)
	return l, err
}

// Refresh reads the ledger again, and returns the sources and workloads whose records differ from before.
func (l *Ledger) Refresh(ctx context.Context) (changed []checks.Object, err error) {
	secrets, err := l.list(ctx)
	unchanged := func(s *shard, secret *corev1.Secret) bool { return s.resourceVersion == secret.ResourceVersion }
	if err == nil && l.inSync && maps.EqualFunc(l.shards, secrets, unchanged) {
		return nil, nil
	}
	if err == nil && len(secrets) == 0 {
		err = checkNamespace(ctx, l.client, l.namespace)
	}
	current := New(l.client, l.namespace)
	err = cmp.Or(err, current.open(secrets))
	if err != nil {
		return nil, Explain(err, l.namespace)
	}
	changed = slices.Concat(differing(l.Sources, current.Sources), differing(l.Histories, current.Histories))
	*l = *current
	return changed, nil
}

// HasSeen reports whether a version of a shard is one that this run has read or written, or an earlier one.
func (l *Ledger) HasSeen(shard, resourceVersion string) bool {
	for index, s := range l.shards {
		if shardName(index) == shard {
			order, err := resourceversion.CompareResourceVersion(resourceVersion, s.resourceVersion)
			return l.inSync && err == nil && order <= 0
		}
	}
	return false
}

func differing[Record any](before, after map[checks.Object]Record) (subjects []checks.Object) {
	for subject := range sets.KeySet(before).Union(sets.KeySet(after)) {
		if !reflect.DeepEqual(before[subject], after[subject]) {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

func (l *Ledger) list(ctx context.Context) (map[int]*corev1.Secret, error) {
	query := checks.Query{Kind: checks.Secret, Namespace: l.namespace, Labels: Label}
	secrets := map[int]*corev1.Secret{}
	return secrets, checks.List(ctx, l.client, query, func(secret *corev1.Secret) {
		// Any other name is someone's copy, and no part of the ledger.
		index, err := strconv.Atoi(strings.TrimPrefix(secret.Name, Name+"-"))
		if err == nil && secret.Name == shardName(index) {
			secrets[index] = secret
		}
	})
}

// checkNamespace tells a new ledger from a mistyped namespace, where a list is
// empty too. If we may not read the Namespace, the first write will tell.
func checkNamespace(ctx context.Context, client kube.API, namespace string) error {
	_, err := checks.Get[corev1.Namespace](ctx, client, checks.NamespaceObject(namespace))
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// open decodes the shards of an empty Ledger. A record that is in two of them is taken from the higher one.
func (l *Ledger) open(secrets map[int]*corev1.Secret) (err error) {
	for _, index := range slices.Sorted(maps.Keys(secrets)) {
		s := &shard{resourceVersion: secrets[index].ResourceVersion, records: checks.Records{}}
		l.shards[index] = s
		damage := decodeShard(secrets[index].Data, func(r record) {
			l.shards.remove(r.subject)
			s.put(r)
			l.index(r)
		})
		if damage != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", l.object(index), damage))
		}
		s.dirty = false
	}
	l.inSync = true
	return err
}

func (l *Ledger) object(index int) checks.Object {
	return checks.Object{Kind: checks.Secret, Namespace: l.namespace, Name: shardName(index)}
}

func (l *Ledger) index(r record) {
	l.historyBytes[r.subject.Namespace] -= l.historySizes[r.subject]
	delete(l.historySizes, r.subject)
	switch {
	case r.encoded == nil:
		delete(l.Sources, r.subject)
		delete(l.Histories, r.subject)
	case r.history == nil:
		l.Sources[r.subject] = r.encoded
	default:
		l.Histories[r.subject], l.historySizes[r.subject] = *r.history, len(r.encoded)
		l.historyBytes[r.subject.Namespace] += len(r.encoded)
	}
	if l.historyBytes[r.subject.Namespace] == 0 {
		delete(l.historyBytes, r.subject.Namespace)
	}
}
