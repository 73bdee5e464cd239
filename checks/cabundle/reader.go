package cabundle

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// reader reads each object of one observation once, so that all verdicts rest on one version of it.
type reader struct {
	Options
	env      checks.Env
	backends *backend.Observer
	holders  memo.Cache[checks.Object, holder.Holder]
	lists    memo.Cache[checks.Kind, []holder.Holder]
	sources  memo.Cache[checks.Object, source.Source]
}

func (r *reader) holder(ctx context.Context, object checks.Object) (holder.Holder, error) {
	return r.holders.Get(object, func() (holder.Holder, error) { return holder.Read(ctx, r.env.Cluster, object) })
}

func (r *reader) source(ctx context.Context, object checks.Object) (source.Source, error) {
	return r.sources.Get(object, func() (source.Source, error) { return source.Read(ctx, r.env.Cluster, object) })
}

func (r *reader) backendOf(ctx context.Context, s backend.Service, servedBy *conf.WorkloadRef) backend.Backend {
	if servedBy == nil {
		return r.backends.Backend(ctx, s)
	}
	return r.backends.OwnedBackend(ctx, s, checks.Object(*servedBy))
}

// list returns the holders that call a backend, also those that were read before an error. A whole kind is read once.
func (r *reader) list(ctx context.Context, query checks.Query) ([]holder.Holder, error) {
	read := func() (holders []holder.Holder, err error) {
		err = r.env.Cluster.List(ctx, query, func(object runtime.Object) {
			if h := holder.New(object); len(h.Entries) > 0 {
				holders = append(holders, h)
			}
		})
		return holders, err
	}
	if query.Name != "" {
		return read()
	}
	return r.lists.Get(query.Kind, read)
}

// listAll is list for several kinds.
func (r *reader) listAll(ctx context.Context, kinds ...checks.Kind) (all []holder.Holder, err error) {
	for _, kind := range kinds {
		holders, listErr := r.list(ctx, checks.Query{Kind: kind})
		all, err = append(all, holders...), cmp.Or(err, listErr)
	}
	return all, err
}
