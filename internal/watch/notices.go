package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/watchbridge/watchbridge/backend"
)

const (
	// maxNotices bounds the notices kept for a Stream that is not being read.
	// Beyond it they are dropped, and everything is read again instead.
	maxNotices = 1 << 17

	// retryInterval is how often unreadable nodes are tried again.
	retryInterval = 3 * time.Second
)

var (
	errDisconnected = fmt.Errorf("%w: the connection was lost", backend.ErrUnavailable)
	errUnobserved   = errors.New("the store keeps no history of the time without a connection")
)

// Notifier is a store that keeps no past, and can only say that a path changed.
type Notifier interface {
	// Link waits for a connection that is up to date. Unless notify is nil, it
	// is called when something changes that was read through the link. It does
	// not block, and may be called for other paths too.
	Link(ctx context.Context, notify func(Notice)) (Link, error)
}

// Link reads from a store for as long as its connection lasts.
type Link interface {
	// Read answers the requests, in any order of time, and returns a revision
	// that the store had reached by the end. It fails as a whole, or not at all.
	Read(ctx context.Context, requests []Request) ([]Reply, int64, error)

	// Broken is closed when notices may have been lost.
	Broken() <-chan struct{}

	Close()
}

// Notice says that a node or, if Children is set, its list of children changed.
type Notice struct {
	Path     string
	Children bool
}

// Request asks for a node, its children's names, or both.
type Request struct {
	Path       string
	Node, List bool
	Await      bool // if the node is missing, notify of its creation
}

// Reply answers a [Request].
type Reply struct {
	Node    backend.Node
	Listing *Listing // nil if none was asked for, or none could be had
	Err     error    // backend.ErrNotFound or backend.ErrUnreadable
}

// Listing is the names of a node's children.
type Listing struct {
	Names   []string
	Created int64 // the revision that created the node itself
	Changed int64 // the last revision that created or deleted a child
}

// FromNotices returns the Feed of a store that only sends notices. As they can
// be lost without a sign, it also reads everything again at each interval.
func FromNotices(n Notifier, interval time.Duration) Feed { return noticeFeed{n, interval} }

type noticeFeed struct {
	Notifier
	interval time.Duration
}

func (f noticeFeed) read(ctx context.Context, ix *index, flush func() error) error {
	if ix.query.Revision != 0 {
		return backend.ErrNoHistory
	}
	link, err := f.Link(ctx, nil)
	if err != nil {
		return err
	}
	defer link.Close()
	c := crawler{link: link, wanted: func(*index) bool { return true }}
	for c.scan(ix, ix.query.Path); err == nil && !c.idle(); {
		if err = c.round(ctx); err == nil {
			err = flush()
		}
	}
	return err
}

func (f noticeFeed) follow(ctx context.Context, s *Stream) error {
	box := inbox{stream: s}
	link, err := f.Link(ctx, box.put)
	if err != nil {
		return err
	}
	defer link.Close()
	c := crawler{link: link, wanted: s.has}
	c.admit(s.all())

	rescan, retry := time.NewTicker(f.interval), time.NewTicker(retryInterval)
	defer rescan.Stop()
	defer retry.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-link.Broken():
			return errDisconnected
		case <-rescan.C:
			c.rescan(s.loaded())
		case <-retry.C:
			c.retry()
		case <-s.wake:
		}
		c.admit(s.takeAdded())
		if len(c.urgent) == 0 {
			box.deliver(&c)
		}
		if c.idle() {
			continue
		}
		if err := c.round(ctx); err != nil {
			return err
		}
		if err := s.flush(); err != nil {
			return err
		}
		s.nudge()
	}
}

// inbox collects notices from the connection's goroutine, without repeats.
type inbox struct {
	stream *Stream

	mu       sync.Mutex
	notices  []Notice
	held     map[Notice]struct{}
	overflow bool
}

func (b *inbox) put(notice Notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, held := b.held[notice]; held || b.overflow {
		return
	}
	if b.held == nil {
		b.held = map[Notice]struct{}{}
	}
	b.held[notice] = struct{}{}
	if b.notices = append(b.notices, notice); len(b.notices) > maxNotices {
		b.notices, b.held, b.overflow = nil, nil, true
	}
	b.stream.nudge()
}

// deliver turns the notices into reads.
func (b *inbox) deliver(c *crawler) {
	b.mu.Lock()
	notices, overflow := b.notices, b.overflow
	b.notices, b.held, b.overflow = nil, nil, false
	b.mu.Unlock()
	if overflow {
		for _, ix := range b.stream.all() {
			c.scan(ix, ix.query.Path)
		}
	}
	for _, notice := range notices {
		for _, ix := range b.stream.above(notice.Path) {
			c.notice(ix, notice)
		}
	}
}
