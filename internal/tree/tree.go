// Package tree is an in-memory tree addressed by node paths.
package tree

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/watchbridge/watchbridge/internal/paths"
)

// Node is a value and the subtree beneath it. The zero Node is ready for use.
// Its methods take paths in which "/" is the node itself.
type Node[T any] struct {
	Value    T
	children map[string]*Node[T]
}

// Find returns the node at path, or nil.
func (n *Node[T]) Find(path string) *Node[T] {
	for name := range paths.Names(path) {
		if n = n.children[name]; n == nil {
			break
		}
	}
	return n
}

// Make returns the node at path, adding it and its ancestors where missing.
func (n *Node[T]) Make(path string) *Node[T] {
	for name := range paths.Names(path) {
		child := n.children[name]
		if child == nil {
			if n.children == nil {
				n.children = map[string]*Node[T]{}
			}
			child = &Node[T]{}
			n.children[strings.Clone(name)] = child // A substring would pin the whole path.
		}
		n = child
	}
	return n
}

// Remove drops the subtree at path. The root stays, as a zero Node.
func (n *Node[T]) Remove(path string) {
	if path == "/" {
		*n = Node[T]{}
	} else if parent := n.Find(paths.Parent(path)); parent != nil {
		if delete(parent.children, paths.Base(path)); len(parent.children) == 0 {
			parent.children = nil // A map never shrinks.
		}
	}
}

// Child returns the child of that name, or nil.
func (n *Node[T]) Child(name string) *Node[T] { return n.children[name] }

// Len returns the number of children.
func (n *Node[T]) Len() int { return len(n.children) }

// Names returns the names of the children in byte order.
func (n *Node[T]) Names() []string {
	if len(n.children) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(n.children))
}

// Down yields the subtree, parents first, with n named as path. The caller may
// remove nodes along the way.
func (n *Node[T]) Down(path string) iter.Seq2[string, *Node[T]] {
	return func(yield func(string, *Node[T]) bool) { n.visit(path, yield, nil) }
}

// Up is [Node.Down] with children before their parents.
func (n *Node[T]) Up(path string) iter.Seq2[string, *Node[T]] {
	return func(yield func(string, *Node[T]) bool) { n.visit(path, nil, yield) }
}

func (n *Node[T]) visit(path string, before, after func(string, *Node[T]) bool) bool {
	if before != nil && !before(path, n) {
		return false
	}
	for _, name := range n.Names() {
		if child := n.children[name]; child != nil && !child.visit(paths.Child(path, name), before, after) {
			return false
		}
	}
	return after == nil || after(path, n)
}
