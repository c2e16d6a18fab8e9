package demo

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/watchbridge/watchbridge/consumer"
	"github.com/watchbridge/watchbridge/consumer/jetstream"
	"github.com/watchbridge/watchbridge/internal/logdial"
	"github.com/watchbridge/watchbridge/internal/retry"
	"github.com/watchbridge/watchbridge/internal/servers"
)

const (
	parcelPartitions = 4
	parcels          = 400
)

// tally counts how often each message was handled, and by whom.
type tally struct {
	mu       sync.Mutex
	messages map[int64]int
	members  map[string]int
}

func (t *tally) add(member string, m consumer.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.messages[m.Offset]++
	t.members[member]++
}

func (t *tally) counts() (distinct, first, second int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.messages), t.members["first"], t.members["second"]
}

func (d *demo) consumeInGroup(ctx context.Context) error {
	d.heading("Run a consumer group on the source, and let a second member join")
	js, source, err := d.startStream(ctx)
	if err != nil {
		return err
	}
	log, err := logdial.Open(ctx, logdial.Config{Location: d.logDir(), Role: logdial.Writer})
	if err != nil {
		return err
	}
	defer log.Close()
	group := consumer.Group{Store: d.source, Name: "shipping", Log: log.Log}
	t := &tally{messages: map[int64]int{}, members: map[string]int{}}
	if err := runMembers(ctx, group, source, js, t); err != nil {
		return err
	}
	distinct, first, second := t.counts()
	if distinct != parcels || first+second != parcels {
		return fmt.Errorf("the group handled %d of %d messages, in %d calls", distinct, parcels, first+second)
	}
	d.say("Each of %d JetStream messages was handled once: %d by the first member, and %d by the second.", parcels, first, second)
	offsets, err := group.LoggedOffsets(ctx)
	if err != nil {
		return err
	}
	d.say("The offsets, rebuilt from the log alone: %v", offsets)
	return d.converge(ctx)
}

func (d *demo) startStream(ctx context.Context) (natsjs.JetStream, consumer.Source, error) {
	server, err := servers.NATS(ctx, servers.Options{Dir: filepath.Join(d.dir, "messages"), NoSync: true})
	if err != nil {
		return nil, nil, err
	}
	d.later(server.Close)
	conn, err := nats.Connect(server.Address)
	if err != nil {
		return nil, nil, err
	}
	d.later(conn.Close)
	js, err := natsjs.New(conn)
	if err != nil {
		return nil, nil, err
	}
	config := natsjs.StreamConfig{Name: "parcels"}
	for p := range parcelPartitions {
		config.Subjects = append(config.Subjects, fmt.Sprint("parcels.", p))
	}
	_, createErr := js.CreateStream(ctx, config)
	source, err := jetstream.New(conn)
	return js, source, errors.Join(createErr, err)
}

// runMembers starts one member and then another, each ahead of half the messages.
func runMembers(ctx context.Context, group consumer.Group, source consumer.Source, js natsjs.JetStream, t *tally) (err error) {
	ctx, stop := context.WithTimeout(ctx, patience)
	members, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		err = errors.Join(members.Wait(), err)
	}()
	for i, id := range []string{"first", "second"} {
		connector, err := consumer.New(ctx, consumer.Config{Group: group, Source: source, ID: id, Topics: []string{"parcels"}, Reset: consumer.ResetEarliest})
		if err != nil {
			return err
		}
		members.Go(func() error {
			return connector.Run(ctx, func(_ context.Context, m consumer.Message) error { t.add(id, m); return nil })
		})
		err = until(ctx, func() bool { return len(connector.Partitions()) == parcelPartitions/(i+1) })
		for n := 0; err == nil && n < parcels/2; n++ {
			_, err = js.Publish(ctx, fmt.Sprint("parcels.", n%parcelPartitions), fmt.Append(nil, "parcel ", n))
		}
		if err == nil {
			err = until(ctx, func() bool { distinct, _, _ := t.counts(); return distinct == (i+1)*parcels/2 })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func until(ctx context.Context, done func() bool) error {
	for !done() {
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
