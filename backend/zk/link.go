package zk

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/internal/driver"
	"github.com/watchbridge/watchbridge/internal/paths"
	"github.com/watchbridge/watchbridge/internal/watch"
)

// link implements [watch.Link] with pipelined reads and one-shot watches. It
// breaks at any disconnection, even if the session survives, because the client
// can lose a notification while it sets its watches again.
type link struct {
	store  *store
	conn   *conn
	notify func(watch.Notice)
	broken <-chan struct{}
}

// Link implements [watch.Notifier].
func (s *store) Link(ctx context.Context, notify func(watch.Notice)) (watch.Link, error) {
	ctx, cancel := driver.Patiently(ctx)
	defer cancel()
	l, err := read(ctx, s, func(c *conn) (*link, error) {
		state, changed := c.State()
		if state != backend.Connected {
			return nil, zk.ErrNoServer
		}
		_, err := c.Sync("/")
		return &link{store: s, conn: c, notify: notify, broken: changed}, err
	})
	if err != nil {
		return nil, err
	}
	if notify != nil {
		l.conn.watches.listen(l)
	}
	return l, nil
}

func (l *link) Broken() <-chan struct{} { return l.broken }

func (l *link) Close() { l.conn.watches.unlisten(l) }

func (l *link) pass(notice watch.Notice) {
	notice.Path = paths.Rel(l.store.cfg.Root, notice.Path)
	l.notify(notice)
}

func (l *link) Read(ctx context.Context, requests []watch.Request) ([]watch.Reply, int64, error) {
	select {
	case <-l.broken:
		return nil, 0, errNotSent
	default:
	}
	replies, err := ask(ctx, l.conn, func(*conn) ([]watch.Reply, error) {
		replies := make([]watch.Reply, len(requests))
		return replies, pipeline(len(requests), func(i int) error {
			err := l.answer(requests[i], &replies[i])
			switch cause := translate(err); {
			case errors.Is(cause, backend.ErrNotFound):
				replies[i].Err = cause
			case errors.Is(cause, backend.ErrDenied), errors.Is(cause, backend.ErrInvalidPath):
				replies[i].Err = fmt.Errorf("%w: %w", backend.ErrUnreadable, cause)
			default:
				return err
			}
			return nil
		})
	})
	return replies, l.conn.wire.zxid.Load(), err
}

func (l *link) answer(request watch.Request, reply *watch.Reply) error {
	path := l.store.abs(request.Path)
	if request.Node {
		value, stat, err := l.get(path, request.Await)
		if err != nil {
			return err
		}
		reply.Node = newNode(request.Path, value, stat)
		// A leaf needs no listing, unless it must be watched for children.
		if request.List && (stat.EphemeralOwner != 0 || stat.NumChildren == 0 && l.notify == nil) {
			reply.Listing = &watch.Listing{Created: stat.Czxid, Changed: stat.Pzxid}
			return nil
		}
	}
	if !request.List {
		return nil
	}
	names, stat, err := l.list(path)
	if err == nil {
		reply.Listing = &watch.Listing{Names: l.store.visible(request.Path, names), Created: stat.Czxid, Changed: stat.Pzxid}
	}
	return err
}

// get reads a node and watches it. With await, it watches a missing one too.
func (l *link) get(path string, await bool) (value []byte, stat *zk.Stat, err error) {
	const missing = 1<<63 - 1 // in place of a zxid
	var absent error
	err = l.read(watch.Notice{Path: path}, func(setWatch bool) (int64, error) {
		for {
			var err error
			if absent = nil; setWatch {
				value, stat, _, err = l.conn.GetW(path)
			} else {
				value, stat, err = l.conn.Get(path)
			}
			if err == nil {
				return stat.Mzxid, nil
			}
			if !await || !errors.Is(err, zk.ErrNoNode) {
				return 0, err
			}
			if absent = err; !setWatch {
				return missing, nil
			}
			if exists, _, _, err := l.conn.ExistsW(path); !exists {
				return missing, err
			}
		}
	})
	if err == nil {
		err = absent
	}
	return value, stat, err
}

// list reads the names of a node's children and watches them.
func (l *link) list(path string) (names []string, stat *zk.Stat, err error) {
	err = l.read(watch.Notice{Path: path, Children: true}, func(setWatch bool) (_ int64, err error) {
		if setWatch {
			names, stat, _, err = l.conn.ChildrenW(path)
		} else {
			names, stat, err = l.conn.Children(path)
		}
		if err != nil {
			return 0, err
		}
		return stat.Pzxid, nil
	})
	return names, stat, err
}

func (l *link) read(key watch.Notice, request reading) error {
	if l.notify == nil {
		_, err := request(false)
		return err
	}
	return l.conn.watches.read(key, request)
}
