package watch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/internal/paths"
	"github.com/watchbridge/watchbridge/internal/queue"
	"github.com/watchbridge/watchbridge/internal/retry"
)

// backlog is how many bytes of events a Watcher holds for its reader.
const backlog = 2 << 20

// Feed is a store as a source of watches and walks. [FromHistory] and
// [FromNotices] make one.
type Feed interface {
	// follow serves the watches of w until the store fails or ctx ends.
	follow(ctx context.Context, w *Watcher) error

	// read shows ix the whole state once. It calls flush between reads.
	read(ctx context.Context, ix *index, flush func() error) error
}

// Watcher implements [backend.Watcher]. Its one goroutine, [Watcher.Run], owns
// the indexes.
type Watcher struct {
	events  *queue.Queue[backend.Event]
	pending []backend.Event // emitted and not yet queued
	wake    chan struct{}
	life    context.Context
	stop    context.CancelCauseFunc
	done    chan struct{}

	mu     sync.Mutex
	lastID backend.WatchID
	byID   map[backend.WatchID]*index
	byPath map[string][]*index
	added  map[backend.WatchID]*index // not yet taken up by the feed
}

// NewWatcher returns a Watcher that lasts until ctx ends or it is closed. The
// caller must start [Watcher.Run].
func NewWatcher(ctx context.Context) *Watcher {
	w := &Watcher{
		events: queue.New[backend.Event](backlog),
		wake:   make(chan struct{}, 1),
		done:   make(chan struct{}),
		byID:   map[backend.WatchID]*index{},
		byPath: map[string][]*index{},
		added:  map[backend.WatchID]*index{},
	}
	w.life, w.stop = context.WithCancelCause(ctx)
	return w
}

// Run serves the watches from feed, through any failure, until the end.
func (w *Watcher) Run(feed Feed) {
	defer close(w.done)
	defer w.events.Close(backend.ErrClosed)
	for pacer := retry.Outage(); ; {
		err := feed.follow(w.life, w)
		if w.life.Err() != nil {
			return
		}
		for _, ix := range w.all() {
			ix.interrupt(err)
		}
		if w.flush() != nil || pacer.Pause(w.life) != nil {
			return
		}
	}
}

// Add implements [backend.Watcher].
func (w *Watcher) Add(q backend.Query) (backend.WatchID, error) {
	if err := cmp.Or(context.Cause(w.life), validate(q)); err != nil {
		return 0, &backend.Error{Op: "watch", Path: q.Path, Index: -1, Err: err}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastID++
	ix := &index{id: w.lastID, query: q, emit: w.emit}
	w.byID[ix.id], w.added[ix.id] = ix, ix
	w.byPath[q.Path] = append(w.byPath[q.Path], ix)
	w.nudge()
	return ix.id, nil
}

func validate(q backend.Query) error {
	if q.Scope < backend.ScopeNode || q.Scope > backend.ScopeTree {
		return errors.New("unknown scope")
	}
	return backend.ValidatePath(q.Path)
}

// Remove implements [backend.Watcher].
func (w *Watcher) Remove(id backend.WatchID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ix := w.byID[id]
	if ix == nil {
		return
	}
	delete(w.byID, id)
	delete(w.added, id)
	path := ix.query.Path
	if w.byPath[path] = slices.DeleteFunc(w.byPath[path], func(other *index) bool { return other == ix }); len(w.byPath[path]) == 0 {
		delete(w.byPath, path)
	}
}

// Next implements [backend.Watcher].
func (w *Watcher) Next(ctx context.Context) ([]backend.Event, error) {
	for {
		events, err := w.events.Take(ctx)
		if err = cmp.Or(context.Cause(w.life), err); err != nil {
			return nil, &backend.Error{Op: "watch", Index: -1, Err: err}
		}
		w.mu.Lock()
		events = slices.DeleteFunc(events, func(e backend.Event) bool { return w.byID[e.Watch] == nil })
		w.mu.Unlock()
		if len(events) > 0 {
			return events, nil
		}
	}
}

// Close implements [backend.Watcher].
func (w *Watcher) Close() {
	w.stop(backend.ErrClosed)
	<-w.done
}

// nudge tells the feed that there is work.
func (w *Watcher) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *Watcher) emit(event backend.Event) { w.pending = append(w.pending, event) }

// flush queues the emitted events. It waits for a slow reader.
func (w *Watcher) flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	size := 0
	for _, event := range w.pending {
		size += len(event.Node.Path) + len(event.Node.Value)
	}
	events := w.pending
	w.pending = nil
	return w.events.Put(w.life, size, events...)
}

// all returns every watch, oldest first. None counts as added afterwards.
func (w *Watcher) all() []*index {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.added)
	return oldestFirst(w.byID)
}

// loaded returns the watches whose state has been read, oldest first.
func (w *Watcher) loaded() []*index {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(oldestFirst(w.byID), func(ix *index) bool { return ix.revision == 0 })
}

// takeAdded returns the watches that the feed has not seen yet.
func (w *Watcher) takeAdded() []*index {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.added) == 0 {
		return nil
	}
	added := w.added
	w.added = map[backend.WatchID]*index{}
	return oldestFirst(added)
}

func oldestFirst(watches map[backend.WatchID]*index) []*index {
	return slices.SortedFunc(maps.Values(watches), func(a, b *index) int { return cmp.Compare(a.id, b.id) })
}

// has reports whether a watch is still wanted.
func (w *Watcher) has(ix *index) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byID[ix.id] != nil
}

// above returns the watches that are on path or on one of its ancestors.
func (w *Watcher) above(path string) []*index {
	if path == "" || path[0] != '/' {
		path = "/" // A key outside the tree is the root's to report.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	var found []*index
	for ancestor := range paths.Lineage(path) {
		found = append(found, w.byPath[ancestor]...)
	}
	return found
}
