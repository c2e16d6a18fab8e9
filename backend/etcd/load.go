package etcd

import (
	"context"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/internal/driver"
)

// loader adds [backend.Loader] to a client.
type loader struct {
	*driver.Client
	store *store
}

func unchecked(op backend.Op) bool {
	return op.Kind == backend.OpCreate && op.Mode&backend.Sequential == 0 ||
		op.Kind == backend.OpDelete && op.Version == backend.AnyVersion
}

func (l loader) Load(ctx context.Context, ops ...backend.Op) ([]backend.Result, error) {
	return l.CommitWith(ctx, ops, l.LoadLimits(), func(ctx context.Context, ops []backend.Op) ([]backend.Result, error) {
		return l.store.commit(ctx, ops, unchecked)
	})
}

func (l loader) LoadLimits() backend.Limits {
	limits := l.Limits()
	checkedSize := limits.Size
	limits.MaxOps = 2000
	limits.Size = func(op backend.Op) int {
		if unchecked(op) {
			return 32 + len(l.store.prefix) + len(op.Path) + len(op.Value)
		}
		return checkedSize(op)
	}
	return limits
}
