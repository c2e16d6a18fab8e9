package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/watchbridge/watchbridge/internal/daemon"
)

// patience is how long the demo waits for the mirror before it fails.
const patience = time.Minute

// mirror is a daemon that runs in this process.
type mirror struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// startMirror starts the daemon and waits until it is ready.
func (d *demo) startMirror(ctx context.Context) error {
	started := time.Now()
	running, err := daemon.Open(ctx, daemon.Config{Source: d.sourceURL, Target: d.targetURL, Log: d.logDir(), Logger: hclog.NewNullLogger()})
	if err != nil {
		return err
	}
	m := &mirror{done: make(chan struct{})}
	ctx, m.cancel = context.WithCancel(ctx)
	d.mirror = m
	go func() {
		defer close(m.done)
		defer running.Close()
		m.err = running.Run(ctx)
	}()
	for reasons := running.NotReady(); len(reasons) > 0; reasons = running.NotReady() {
		if time.Since(started) > patience {
			return fmt.Errorf("the mirror is not ready: %s", strings.Join(reasons, "; "))
		}
		select {
		case <-m.done:
			return errors.Join(m.err, context.Cause(ctx))
		case <-time.After(10 * time.Millisecond):
		}
	}
	d.say("The mirror is ready after %v.", time.Since(started).Round(time.Millisecond))
	return nil
}

func (m *mirror) stop() error {
	if m == nil {
		return nil
	}
	m.cancel()
	<-m.done
	return m.err
}
