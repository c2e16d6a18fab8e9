package backend

// Session is a client's presence in a store: a ZooKeeper session or an etcd
// lease. It moves between Connected and Suspended, and ends as Lost.
type Session interface {
	ID() SessionID

	// State returns the present state, and a channel that is closed when the
	// session leaves it.
	State() (SessionState, <-chan struct{})

	// Lost is closed once the session is lost.
	Lost() <-chan struct{}
}

// SessionID identifies a session within its store.
type SessionID string

// SessionState is what a client knows of its session.
type SessionState int

const (
	// Connected means that the store is answering.
	Connected SessionState = iota + 1

	// Suspended means that the store is out of reach. The session may survive,
	// but the holder of a lock should pause.
	Suspended

	// Lost means that the session is over for good: the store said so, the
	// client was closed, or the timeout passed on the client's own clock.
	Lost
)

func (s SessionState) String() string {
	return enumName(s, "connected", "suspended", "lost")
}
