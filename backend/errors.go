package backend

import (
	"errors"
	"fmt"

	"github.com/watchbridge/watchbridge/internal/paths"
)

// Causes of failure, for use with [errors.Is].
var (
	ErrNotFound        = errors.New("no such node")
	ErrExists          = errors.New("node already exists")
	ErrNotEmpty        = errors.New("node has children")
	ErrConflict        = errors.New("version does not match")
	ErrEphemeralParent = errors.New("an ephemeral node cannot have children")
	ErrInvalidPath     = errors.New("invalid path")
	ErrTooLarge        = errors.New("too large")
	ErrDenied          = errors.New("access denied")
	ErrUnreadable      = errors.New("cannot be read")
	ErrNoHistory       = errors.New("the store does not hold that revision")
	ErrSessionLost     = errors.New("session lost")
	ErrUnavailable     = errors.New("store unavailable")
	ErrClosed          = errors.New("closed")
)

// ErrUnknownOutcome means that a commit was sent and no answer came. It may
// have been applied, or may be yet. The error matches none of the other causes
// in this package, though it does match the error of a context that ended.
var ErrUnknownOutcome = errors.New("outcome unknown")

// Error is a failure with the operation and path that it concerns.
type Error struct {
	Op   string
	Path string

	// Index is the position in its commit of the operation at fault. It is -1
	// if the commit failed as a whole, or the call was no commit.
	Index int

	Err error
}

// OpError blames the failure of a commit on ops[index]. It is for
// implementations of [Backend].
func OpError(ops []Op, index int, err error) error {
	return &Error{Op: ops[index].Kind.String(), Path: ops[index].Path, Index: index, Err: err}
}

func (e *Error) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("%s: %v", e.Op, e.Err)
	}
	return fmt.Sprintf("%s %s: %v", e.Op, paths.Quote(e.Path), e.Err)
}

func (e *Error) Unwrap() error { return e.Err }
