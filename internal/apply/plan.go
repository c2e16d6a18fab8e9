package apply

import (
	"errors"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/internal/filter"
	"github.com/watchbridge/watchbridge/internal/paths"
)

// ErrPostponed means that a change cannot be made until another node is put
// right: its parent, or a child that it still has.
var ErrPostponed = errors.New("another node is in the way")

// Change is the state that a node should have.
type Change struct {
	Path  string
	Want  State
	Value []byte

	// Seq is how far the log is applied once this change is.
	Seq uint64
}

// plan returns the operations that make a change, and what is held afterwards.
func (t *Target) plan(c Change) ([]backend.Op, held, error) {
	have := t.held(c.Path)
	ops := t.steps(c, have)
	if len(ops) == 0 {
		return nil, have, nil
	}
	if t.obstructed(c) {
		return nil, have, ErrPostponed
	}
	after := held{State: c.Want, pinned: have.pinned}
	if last := ops[len(ops)-1]; last.Kind == backend.OpDelete {
		after = held{}
	} else if !c.Want.Exists { // the root, emptied
		after.State = State{Exists: true, Sum: emptySum}
	}
	return ops, after, nil
}

// Differs reports whether a node is not as wanted. The change needs no value.
func (t *Target) Differs(c Change) bool { return len(t.steps(c, t.held(c.Path))) > 0 }

func (t *Target) steps(c Change, have held) []backend.Op {
	create := backend.Create(c.Path, c.Value, backend.Persistent)
	if c.Want.Ephemeral {
		create.Mode = backend.Ephemeral
	}
	remove := backend.Delete(c.Path, backend.AnyVersion)
	sameKind := have.Ephemeral == c.Want.Ephemeral && !have.foreign

	switch verdict := t.filter.Judge(c.Path); {
	case verdict == filter.Excluded, have.unreadable:
		return nil
	case verdict == filter.OnTheWay && have.Exists && (c.Want.Exists || have.Sum != emptySum || have.Ephemeral):
		return nil // Its value is not the mirror's business.
	case !c.Want.Exists || t.flat && c.Want.Implied:
		return t.removal(c.Path, have)
	case !have.Exists && c.Path == "/" && c.Want.Sum == emptySum && t.limits.Check(create) != nil:
		return nil // A root that can have no key is as good as an empty one.
	case have.Exists && sameKind && have.Sum == c.Want.Sum:
		return nil
	case !have.Exists || t.flat:
		return []backend.Op{create}
	case !sameKind:
		return []backend.Op{remove, create}
	}
	return []backend.Op{backend.Set(c.Path, c.Value, backend.AnyVersion)}
}

func (t *Target) removal(path string, have held) []backend.Op {
	root := path == "/" && !t.flat // It holds the bookkeeping, so it can only be emptied.
	switch {
	case !have.Exists, root && have.Sum == emptySum, !root && have.pinned:
		return nil
	case root:
		return []backend.Op{backend.Set(path, []byte{}, backend.AnyVersion)}
	}
	return []backend.Op{backend.Delete(path, backend.AnyVersion)}
}

// obstructed reports whether the rules of a tree stand in the way of a change.
func (t *Target) obstructed(c Change) bool {
	switch {
	case t.flat || c.Path == "/":
		return false
	case !c.Want.Exists:
		return t.nodes.Find(c.Path).Len() > 0
	}
	parent := t.held(paths.Parent(c.Path))
	return !parent.Exists || parent.unreadable
}
