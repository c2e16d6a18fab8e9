package apply

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/internal/filter"
)

// Action is what it takes to make a node of the target match the source.
type Action string

// The actions.
const (
	Create    Action = "create"
	Overwrite Action = "overwrite"
	Prune     Action = "prune"
)

// Preview loads the target, and reports each node in which it differs from source.
func (t *Target) Preview(ctx context.Context, source backend.Backend, report func(Action, string) error) error {
	if err := t.Load(ctx, "/"); err != nil {
		return fmt.Errorf("target: %w", err)
	}
	inSource := map[string]bool{}
	for node, err := range source.Walk(ctx, backend.Query{Path: "/", Scope: backend.ScopeTree, Skip: t.filter.Skips}) {
		if err != nil {
			return fmt.Errorf("source: %w", err)
		}
		inSource[node.Path] = true
		want := State{Exists: true, Ephemeral: node.Owner != "", Implied: node.Implied, Sum: sha256.Sum256(node.Value)}
		action := Create
		if t.held(node.Path).Exists {
			action = Overwrite
		}
		if t.filter.Judge(node.Path) == filter.Included && t.Differs(Change{Path: node.Path, Want: want}) {
			if err := report(action, node.Path); err != nil {
				return err
			}
		}
	}
	for path := range t.nodes.Up("/") {
		if !inSource[path] && t.filter.Judge(path) == filter.Included && t.Differs(Change{Path: path}) {
			if err := report(Prune, path); err != nil {
				return err
			}
		}
	}
	return nil
}
