package apply

import (
	"context"
	"errors"
	"slices"

	"github.com/watchbridge/watchbridge/backend"
)

// Seal adds operations of the writer's own to the end of each batch.
type Seal interface {
	// Ops returns them for a batch that applies the log up to seq. They must be
	// no larger for a lower seq.
	Ops(seq uint64) []backend.Op

	// Committed is given their results.
	Committed(results []backend.Result)
}

// Write makes the changes in order, in as few commits as the store allows. It
// returns, for each change, nil or the reason why it was not made: [ErrPostponed],
// or the store's refusal of that node. After an error of its own, the index is
// in doubt and must be loaded again.
func (t *Target) Write(ctx context.Context, changes []Change, seal Seal) ([]error, error) {
	outcomes := make([]error, len(changes))
	for done, most := 0, len(changes); done < len(changes); {
		end := min(done+most, len(changes))
		b := t.fill(changes[done:end], outcomes[done:end], seal.Ops(changes[end-1].Seq))
		err := b.commit(ctx, seal, changes[done+b.changes-1].Seq)
		if err == nil {
			done, most = done+b.changes, min(2*most, len(changes))
			continue
		}
		b.undo()
		culprit, lasting := b.blame(err)
		switch {
		case !lasting:
			return nil, err
		case culprit >= 0:
			outcomes[done+culprit] = cause(err)
		default: // The store did not say which; close in on it.
			most = max(1, b.changes/2)
		}
	}
	return outcomes, nil
}

func cause(err error) error {
	if fault, ok := errors.AsType[*backend.Error](err); ok {
		return fault.Err
	}
	return err
}

// batch is one commit. The index already shows its effect.
type batch struct {
	target  *Target
	changes int // how many it covers, including those that need no operation
	ops     []backend.Op
	owners  []int // for each operation, the index of its change
	before  []previous
}

type previous struct {
	path string
	held held
}

// fill plans as many changes as fit beside the seal, and at least one.
func (t *Target) fill(changes []Change, outcomes []error, seal []backend.Op) *batch {
	b := &batch{target: t}
	room := t.limits
	for _, op := range seal {
		room.MaxOps, room.MaxBytes = room.MaxOps-1, room.MaxBytes-room.Size(op)
	}
	for size := 0; b.changes < len(changes); b.changes++ {
		if outcome := outcomes[b.changes]; outcome != nil && !errors.Is(outcome, ErrPostponed) {
			continue
		}
		c := changes[b.changes]
		ops, after, err := t.plan(c)
		if err == nil {
			err = cause(room.Check(ops...))
		}
		if outcomes[b.changes] = err; err != nil || len(ops) == 0 {
			continue
		}
		for _, op := range ops {
			size += room.Size(op)
		}
		if size > room.MaxBytes || len(b.ops)+len(ops) > room.MaxOps {
			break
		}
		b.before = append(b.before, previous{c.Path, t.held(c.Path)})
		b.ops, b.owners = append(b.ops, ops...), append(b.owners, slices.Repeat([]int{b.changes}, len(ops))...)
		t.note(c.Path, after)
	}
	return b
}

func (b *batch) commit(ctx context.Context, seal Seal, seq uint64) error {
	if len(b.ops) == 0 {
		return nil
	}
	results, err := b.target.commit(ctx, append(b.ops, seal.Ops(seq)...)...)
	if err == nil {
		seal.Committed(results[len(b.ops):])
	}
	return err
}

func (b *batch) undo() {
	for _, p := range slices.Backward(b.before) {
		b.target.note(p.path, p.held)
	}
}

// blame reports whether an error is the store's refusal of one node, and returns
// the index of its change if that is known.
func (b *batch) blame(err error) (culprit int, lasting bool) {
	fault, ok := errors.AsType[*backend.Error](err)
	if !ok || fault.Index >= len(b.ops) {
		return -1, false
	}
	lasting = slices.ContainsFunc([]error{backend.ErrTooLarge, backend.ErrInvalidPath, backend.ErrDenied, backend.ErrEphemeralParent}, func(refusal error) bool {
		return errors.Is(err, refusal)
	})
	switch i := fault.Index; {
	case i >= 0:
		// A node with children cannot be replaced by an ephemeral one.
		replaces := i+1 < len(b.ops) && b.owners[i+1] == b.owners[i]
		return b.owners[i], lasting || replaces && errors.Is(err, backend.ErrNotEmpty)
	case len(b.before) == 1:
		return b.owners[0], lasting
	}
	return -1, lasting
}
