// Package apply turns events into a subtree.
//
// A [Target] knows what a store holds, and writes in batches whatever it takes to
// bring nodes to a wanted state. An [Applier] feeds one from the log.
package apply

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/internal/filter"
	"github.com/watchbridge/watchbridge/internal/paths"
	"github.com/watchbridge/watchbridge/internal/tree"
)

var emptySum = sha256.Sum256(nil)

// State is what a node is, apart from its children.
type State struct {
	Exists, Ephemeral, Implied bool
	Sum                        [sha256.Size]byte // of the value
}

// Target is a store whose only writer it is, and an index of what that holds.
type Target struct {
	store   backend.Backend
	filter  filter.Filter
	session backend.SessionID

	// A flat store has no rules of a tree to keep, and no need of implied nodes.
	flat   bool
	commit func(context.Context, ...backend.Op) ([]backend.Result, error)
	limits backend.Limits

	nodes tree.Node[held]
}

// held is what the store holds at a path.
type held struct {
	State
	foreign    bool // ephemeral, and another session's
	pinned     bool // has an excluded node beneath it, so it has to stay
	unreadable bool // neither it nor its subtree is known
}

// NewTarget returns a Target that has yet to be loaded. Its ephemeral nodes
// belong to the given session of the store.
func NewTarget(store backend.Backend, f filter.Filter, session backend.SessionID) *Target {
	t := &Target{store: store, filter: f, session: session, commit: store.Commit, limits: store.Limits()}
	if loader, ok := store.(backend.Loader); ok {
		t.flat, t.commit, t.limits = true, loader.Load, loader.LoadLimits()
	}
	return t
}

// Load reads a subtree into the index.
func (t *Target) Load(ctx context.Context, root string) error {
	t.nodes.Remove(root)
	// The top of each excluded subtree is read, to learn that it is there.
	skip := func(path string) bool { return t.filter.Skips(paths.Parent(path)) }
	for node, err := range t.store.Walk(ctx, backend.Query{Path: root, Scope: backend.ScopeTree, Skip: skip}) {
		switch {
		case errors.Is(err, backend.ErrNotFound):
		case err != nil && !errors.Is(err, backend.ErrUnreadable):
			return err
		case paths.Flaw(node.Path) != "": // A key that is no path is in nobody's way.
		case t.filter.Skips(node.Path):
			t.pin(paths.Parent(node.Path))
		case err != nil:
			t.nodes.Make(node.Path).Value = held{State: State{Exists: true}, unreadable: true}
			t.pin(node.Path)
		case !node.Implied:
			t.nodes.Make(node.Path).Value = held{
				State:   State{Exists: true, Ephemeral: node.Owner != "", Sum: sha256.Sum256(node.Value)},
				foreign: node.Owner != "" && node.Owner != t.session,
			}
		}
	}
	return nil
}

func (t *Target) pin(path string) {
	if !t.flat {
		for ancestor := range paths.Lineage(path) {
			t.nodes.Make(ancestor).Value.pinned = true
		}
	}
}

func (t *Target) held(path string) held {
	if n := t.nodes.Find(path); n != nil {
		return n.Value
	}
	return held{}
}

// note changes the index, and keeps no node that stands for nothing.
func (t *Target) note(path string, h held) {
	t.nodes.Make(path).Value = h
	for ancestor := range paths.Lineage(path) {
		if n := t.nodes.Find(ancestor); n.Value.Exists || n.Len() > 0 {
			return
		}
		t.nodes.Remove(ancestor)
	}
}

// Data reports whether the target holds data at a path. An empty root is not
// data, and neither is a node that is only there for what lies beneath it.
func (t *Target) Data(path string) bool {
	h := t.held(path)
	return h.Exists && t.filter.Judge(path) == filter.Included && (h.unreadable || !h.pinned && (path != "/" || h.Sum != emptySum))
}
