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

// backlog is how many bytes of events a Stream holds for its reader.
const backlog = 2 << 20

// Feed is a store as a source of watches and walks. [FromHistory] and
// [FromNotices] make one.
type Feed interface {
	// follow serves the watches of s until the store fails or ctx ends.
	follow(ctx context.Context, s *Stream) error

	// read shows ix the whole state once. It calls flush between reads.
	read(ctx context.Context, ix *index, flush func() error) error
}

// Stream implements [backend.Stream]. Its one goroutine, [Stream.Run], owns
// the indexes.
type Stream struct {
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

// NewStream returns a Stream that lasts until ctx ends or it is closed. The
// caller must start [Stream.Run].
func NewStream(ctx context.Context) *Stream {
	s := &Stream{
		events: queue.New[backend.Event](backlog),
		wake:   make(chan struct{}, 1),
		done:   make(chan struct{}),
		byID:   map[backend.WatchID]*index{},
		byPath: map[string][]*index{},
		added:  map[backend.WatchID]*index{},
	}
	s.life, s.stop = context.WithCancelCause(ctx)
	return s
}

// Run serves the watches from feed, through any failure, until the end.
func (s *Stream) Run(feed Feed) {
	defer close(s.done)
	defer s.events.Close(backend.ErrClosed)
	for pacer := retry.Outage(); ; {
		err := feed.follow(s.life, s)
		if s.life.Err() != nil {
			return
		}
		for _, ix := range s.all() {
			ix.interrupt(err)
		}
		if s.flush() != nil || pacer.Pause(s.life) != nil {
			return
		}
	}
}

// Add implements [backend.Stream].
func (s *Stream) Add(q backend.Query) (backend.WatchID, error) {
	if err := cmp.Or(context.Cause(s.life), validate(q)); err != nil {
		return 0, &backend.Error{Op: "watch", Path: q.Path, Index: -1, Err: err}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	ix := &index{id: s.lastID, query: q, emit: s.emit}
	s.byID[ix.id], s.added[ix.id] = ix, ix
	s.byPath[q.Path] = append(s.byPath[q.Path], ix)
	s.nudge()
	return ix.id, nil
}

func validate(q backend.Query) error {
	if q.Scope < backend.ScopeNode || q.Scope > backend.ScopeTree {
		return errors.New("unknown scope")
	}
	return backend.ValidatePath(q.Path)
}

// Remove implements [backend.Stream].
func (s *Stream) Remove(id backend.WatchID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ix := s.byID[id]
	if ix == nil {
		return
	}
	delete(s.byID, id)
	delete(s.added, id)
	path := ix.query.Path
	if s.byPath[path] = slices.DeleteFunc(s.byPath[path], func(other *index) bool { return other == ix }); len(s.byPath[path]) == 0 {
		delete(s.byPath, path)
	}
}

// Next implements [backend.Stream].
func (s *Stream) Next(ctx context.Context) ([]backend.Event, error) {
	for {
		events, err := s.events.Take(ctx)
		if err = cmp.Or(context.Cause(s.life), err); err != nil {
			return nil, &backend.Error{Op: "watch", Index: -1, Err: err}
		}
		s.mu.Lock()
		events = slices.DeleteFunc(events, func(e backend.Event) bool { return s.byID[e.Watch] == nil })
		s.mu.Unlock()
		if len(events) > 0 {
			return events, nil
		}
	}
}

// Close implements [backend.Stream].
func (s *Stream) Close() {
	s.stop(backend.ErrClosed)
	<-s.done
}

// nudge tells the feed that there is work.
func (s *Stream) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Stream) emit(event backend.Event) { s.pending = append(s.pending, event) }

// flush queues the emitted events. It waits for a slow reader.
func (s *Stream) flush() error {
	if len(s.pending) == 0 {
		return nil
	}
	size := 0
	for _, event := range s.pending {
		size += len(event.Node.Path) + len(event.Node.Value)
	}
	events := s.pending
	s.pending = nil
	return s.events.Put(s.life, size, events...)
}

// all returns every watch, oldest first. None counts as added afterwards.
func (s *Stream) all() []*index {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.added)
	return oldestFirst(s.byID)
}

// loaded returns the watches whose state has been read, oldest first.
func (s *Stream) loaded() []*index {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(oldestFirst(s.byID), func(ix *index) bool { return ix.revision == 0 })
}

// takeAdded returns the watches that the feed has not seen yet.
func (s *Stream) takeAdded() []*index {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.added) == 0 {
		return nil
	}
	added := s.added
	s.added = map[backend.WatchID]*index{}
	return oldestFirst(added)
}

func oldestFirst(watches map[backend.WatchID]*index) []*index {
	return slices.SortedFunc(maps.Values(watches), func(a, b *index) int { return cmp.Compare(a.id, b.id) })
}

// has reports whether a watch is still wanted.
func (s *Stream) has(ix *index) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[ix.id] != nil
}

// above returns the watches that are on path or on one of its ancestors.
func (s *Stream) above(path string) []*index {
	if path == "" || path[0] != '/' {
		path = "/" // A key outside the tree is the root's to report.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []*index
	for ancestor := range paths.Lineage(path) {
		found = append(found, s.byPath[ancestor]...)
	}
	return found
}
