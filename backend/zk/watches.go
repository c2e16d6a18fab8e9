package zk

import (
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/watchbridge/watchbridge/internal/watch"
)

// watches tracks the server's watches for one session, and passes on their
// notifications. The client keeps a channel for every request that sets a watch
// until it fires, so a watch that is set must not be set again.
type watches struct {
	mu        sync.Mutex
	armed     map[watch.Notice]int64 // the zxid that each was set at, or a ticket
	tickets   int64                  // counts down, so that a ticket is no zxid
	listeners map[*link]struct{}
}

// fired handles a notification. It runs before any later reply is returned.
func (w *watches) fired(event zk.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	notice := watch.Notice{Path: event.Path, Children: event.Type == zk.EventNodeChildrenChanged}
	if event.Type == zk.EventNotWatching {
		return
	}
	if delete(w.armed, notice); event.Type == zk.EventNodeDeleted {
		delete(w.armed, watch.Notice{Path: event.Path, Children: true})
	}
	for l := range w.listeners {
		l.pass(notice)
	}
}

func (w *watches) listen(l *link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listeners == nil {
		w.listeners, w.armed = map[*link]struct{}{}, map[watch.Notice]int64{}
	}
	w.listeners[l] = struct{}{}
}

func (w *watches) unlisten(l *link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.listeners, l)
}

// reading is one request. It sets a watch if told to, and returns the zxid of
// the last change that such a watch would have fired for.
type reading func(setWatch bool) (zxid int64, err error)

// read runs a request and leaves a watch set. A watch that slept through a
// change is dead, as after a change of ACL, and is set again.
func (w *watches) read(key watch.Notice, request reading) error {
	w.mu.Lock()
	armedAt, armed := w.armed[key]
	w.mu.Unlock()
	if armed && armedAt >= 0 {
		zxid, err := request(false)
		if err == nil && zxid == armedAt {
			return nil
		}
	}
	ticket := w.begin(key)
	zxid, err := request(true)
	w.finish(key, ticket, zxid, err)
	return err
}

// begin marks a watch as being set. A notification that arrives before the
// caller runs again takes the mark away, so a spent watch is not recorded.
func (w *watches) begin(key watch.Notice) (ticket int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tickets--
	w.armed[key] = w.tickets
	return w.tickets
}

func (w *watches) finish(key watch.Notice, ticket, zxid int64, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.armed[key] != ticket:
	case err != nil:
		delete(w.armed, key)
	default:
		w.armed[key] = zxid
	}
}
