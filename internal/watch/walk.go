package watch

import (
	"context"
	"errors"

	"github.com/watchbridge/watchbridge/backend"
)

var errStopped = errors.New("the caller stopped the walk")

// Walk passes each node that q selects to yield, and each unreadable one with
// its error, until yield returns false. It returns the error that cut it short.
func Walk(ctx context.Context, feed Feed, q backend.Query, yield func(backend.Node, error) bool) error {
	if err := validate(q); err != nil {
		return err
	}
	found, stopped := false, false
	ix := &index{query: q, emit: func(event backend.Event) {
		if event.Type == backend.Created || event.Type == backend.Unreadable {
			found = true
			stopped = stopped || !yield(event.Node, event.Err)
		}
	}}
	err := feed.read(ctx, ix, func() error {
		if stopped {
			return errStopped
		}
		return context.Cause(ctx)
	})
	switch {
	case stopped:
		return nil
	case err == nil && !found:
		return backend.ErrNotFound
	}
	return err
}
