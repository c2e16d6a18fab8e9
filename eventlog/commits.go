package eventlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A partition's commits pass from one member to the next, so no one Writer can
// keep them in order. Each is conditional on the partition's last one instead.

// LastCommit returns the last OffsetCommitted event of a partition. Its Seq is
// zero if there is none.
func (l *Log) LastCommit(ctx context.Context, group, topic string, partition int32) (Event, error) {
	return l.lastLike(ctx, Event{Type: OffsetCommitted, Group: group, Position: &Position{Topic: topic, Partition: partition}})
}

// lastLike returns the last event that has the subject of e, or the zero Event.
func (l *Log) lastLike(ctx context.Context, e Event) (Event, error) {
	message, err := request(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetLastMsgForSubject(ctx, l.subject(e))
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Event{}, nil
	}
	if err != nil {
		return Event{}, err
	}
	r, err := decodeRecord(message.Data)
	if err != nil {
		return Event{}, err
	}
	return l.complete(ctx, r, message.Sequence)
}

// AppendCommit stores an OffsetCommitted event if the partition's last one is at
// the position after, and fails with [ErrConflict] if it is not. It tries once:
// after [ErrUnavailable] the event may be stored, now or later.
func (l *Log) AppendCommit(ctx context.Context, e Event, after uint64) (uint64, error) {
	if e.Type != OffsetCommitted || e.Group == "" || e.Position == nil || e.Value != nil {
		return 0, errors.New("the event is not a commit")
	}
	if err := l.Check(e); err != nil {
		return 0, err
	}
	e.Seq, e.Time = 0, time.Now().UTC()
	messages, err := l.messages(e)
	if err != nil {
		return 0, err
	}
	conflict := false
	ack, err := request(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		ack, err := l.js.PublishMsg(ctx, messages[0], jetstream.WithRetryAttempts(0), jetstream.WithExpectLastSequencePerSubject(after))
		api, ok := errors.AsType[*jetstream.APIError](err)
		conflict = ok && api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence
		return ack, err
	})
	if conflict {
		err = ErrConflict
	}
	if err != nil {
		return 0, fmt.Errorf("append to log %q: %w", l.name, err)
	}
	return ack.Sequence, nil
}
