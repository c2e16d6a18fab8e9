// Package daemon is `bridge run`: a recorder, an applier, and the checks and
// readiness around them.
package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/backend/dial"
	"github.com/watchbridge/watchbridge/internal/apply"
	"github.com/watchbridge/watchbridge/internal/filter"
	"github.com/watchbridge/watchbridge/internal/logdial"
	"github.com/watchbridge/watchbridge/internal/recorder"
	"github.com/watchbridge/watchbridge/internal/storeurl"
)

// Config is the command line of `bridge run`.
type Config struct {
	Source  string
	Target  string // empty to record only
	Log     string
	LogName string
	Filter  filter.Filter
	Prune   bool
	Resync  string
	Logger  hclog.Logger
}

// Daemon records a source, and mirrors it if there is a target.
type Daemon struct {
	cfg            Config
	source, target backend.Backend
	log            *logdial.Log
	recorder       *recorder.Recorder
	applier        *apply.Applier // nil without a target
	readiness      *readiness
	preview        bool // nothing may be written
}

// Open connects to the stores and the log, and makes every check that could
// refuse them. So a mistaken command disturbs no daemon that is running. The
// caller must close the result.
func Open(ctx context.Context, cfg Config) (*Daemon, error) {
	d := &Daemon{cfg: cfg}
	err := d.connect(ctx)
	if err == nil {
		err = d.prepare(ctx)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	d.readiness = newReadiness(d)
	return d, nil
}

func (d *Daemon) connect(ctx context.Context) error {
	source, err := storeurl.Parse(d.cfg.Source)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	if d.cfg.Target == "" {
		if d.cfg.Prune {
			return errors.New("--prune needs a TARGET")
		}
		return d.dial(ctx, "source", d.cfg.Source, &d.source)
	}
	target, err := storeurl.Parse(d.cfg.Target)
	if err != nil {
		return fmt.Errorf("target: %w", err)
	}
	group, dialing := errgroup.WithContext(ctx)
	group.Go(func() error { return d.dial(dialing, "source", d.cfg.Source, &d.source) })
	group.Go(func() error { return d.dial(dialing, "target", d.cfg.Target, &d.target) })
	if err := group.Wait(); err != nil {
		return err
	}
	return d.checkApart(ctx, source, target)
}

func (d *Daemon) dial(ctx context.Context, role, url string, into *backend.Backend) (err error) {
	if *into, err = dial.Open(ctx, url, d.cfg.Logger.Named(role)); err != nil {
		return fmt.Errorf("%s: %w", role, err)
	}
	return nil
}

func (d *Daemon) prepare(ctx context.Context) (err error) {
	source, ok := d.source.(recorder.Source)
	if !ok {
		return errors.New("the source cannot say which store it is")
	}
	if d.log, err = logdial.Open(ctx, logdial.Config{Location: d.cfg.Log, Name: d.cfg.LogName, Role: logdial.Daemon, Logger: d.cfg.Logger}); err != nil {
		return err
	}
	d.recorder, err = recorder.New(ctx, recorder.Config{Source: source, Log: d.log.Log, Filter: d.cfg.Filter, Resync: d.cfg.Resync, Logger: d.cfg.Logger})
	if err != nil || d.target == nil {
		return err
	}
	d.applier, err = apply.New(ctx, apply.Config{
		Log: d.log.Log, Store: d.target, Filter: d.cfg.Filter, Prune: d.cfg.Prune, Complete: d.recorder.Complete, Logger: d.cfg.Logger,
	})
	return err
}

// Run works until ctx ends, and then returns nil. It waits out any outage, and
// returns an error only where going on would be wrong.
func (d *Daemon) Run(ctx context.Context) error {
	err := d.run(ctx)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The error is only that of being stopped.
	}
	return err
}

func (d *Daemon) run(ctx context.Context) error {
	writer, err := d.log.NewWriter(ctx, recorder.Role)
	if err != nil {
		return err
	}
	defer writer.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.recorder.Run(ctx, writer) })
	group.Go(func() error { return d.readiness.run(ctx) })
	if d.applier != nil {
		group.Go(func() error { return d.applier.Run(ctx, writer.ID()) })
	}
	return group.Wait()
}

// Close ends the sessions, which takes the mirrored ephemeral nodes with them.
func (d *Daemon) Close() {
	for _, store := range []backend.Backend{d.source, d.target} {
		if store != nil {
			_ = store.Close()
		}
	}
	if d.log != nil {
		d.log.Close()
	}
}
