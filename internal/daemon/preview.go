package daemon

import (
	"context"
	"errors"

	"github.com/watchbridge/watchbridge/internal/apply"
)

// Preview reports what a daemon would do to the target to make it match the
// source as it is now. It writes nothing, and does not open the log.
func Preview(ctx context.Context, cfg Config, report func(apply.Action, string) error) error {
	if cfg.Target == "" {
		return errors.New("--dry-run needs a TARGET")
	}
	d := &Daemon{cfg: cfg, preview: true}
	defer d.Close()
	if err := d.connect(ctx); err != nil {
		return err
	}
	return apply.NewTarget(d.target, cfg.Filter, "").Preview(ctx, d.source, report)
}
