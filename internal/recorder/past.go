package recorder

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/eventlog"
	"github.com/watchbridge/watchbridge/internal/filter"
)

// past is what a log says of its source.
type past struct {
	tree eventlog.Tree
	seq  uint64 // of the last event read

	source    *eventlog.Source // nil if nothing was ever recorded
	observed  time.Time        // when the source was last known to be watched
	completed uint64           // the position of the last complete scan
	scanning  bool             // a scan has started since then
	resyncing bool             // and the revisions in the tree are of another history
	newest    int64            // the latest revision that the source had reached
	resume    int64            // the revision to go on from; zero after a gap
	exact     bool             // the tree is just what the source held at resume
}

// catchUp reads the events that were appended since the last call.
func (p *past) catchUp(ctx context.Context, log *eventlog.Log) error {
	for e, err := range log.Read(ctx, eventlog.Query{From: p.seq + 1}) {
		if err != nil {
			return err
		}
		p.apply(e)
	}
	return nil
}

func (p *past) apply(e eventlog.Event) {
	p.seq = e.Seq
	switch {
	case p.tree.Apply(e):
		if p.exact = !p.scanning && !e.More; !p.scanning {
			p.resume = e.Revision
		}
	case e.Type == eventlog.ScanStarted && e.Source != nil:
		p.exact = p.exact && p.source != nil && slices.Equal(p.source.Include, e.Source.Include) && slices.Equal(p.source.Exclude, e.Source.Exclude)
		p.source, p.scanning, p.resume = e.Source, true, e.Revision
	case e.Type == eventlog.ScanCompleted:
		p.completed, p.scanning, p.resyncing, p.exact = e.Seq, false, false, true
	case e.Type == eventlog.Gap && e.Cause == eventlog.Resynced:
		p.resyncing, p.newest, p.resume, p.exact = true, 0, 0, false
	case e.Type == eventlog.Gap && (e.Cause == eventlog.Compacted || e.Cause == eventlog.Unobserved):
		p.resume, p.exact = 0, false
	default:
		return
	}
	p.observed, p.newest = e.Time, max(p.newest, e.Revision)
}

// resyncID is what --resync must be given. It changes with each complete scan,
// so it admits one wipe and not the next.
func (p *past) resyncID(log *eventlog.Log) string {
	return fmt.Sprintf("%.4x", sha256.Sum256(fmt.Append(nil, log.ID(), ":", p.completed)))
}

// strict reports whether any difference from the source at the revision to
// resume from must mean that it has another history.
func (p *past) strict(f filter.Filter) bool {
	return p.exact && slices.Equal(p.source.Include, f.Include) && slices.Equal(p.source.Exclude, f.Exclude)
}

// mismatch says why the source is not the one that was recorded, if it is not.
func (p *past) mismatch(now backend.Description, rootExists bool) string {
	was := p.source
	_, hadRoot := p.tree.Get("/")
	moved := len(was.Addresses) > 0 && !slices.ContainsFunc(was.Addresses, func(a string) bool { return slices.Contains(now.Addresses, a) })
	switch {
	case !hadRoot && !now.History:
		return "" // The log has no node to lose, and a root that returns has a new id.
	case moved && (was.ID != now.ID || was.ID == ""):
		return "the log was recorded from another source, " + describe(was)
	case !rootExists && hadRoot && (!now.History || p.resume == 0):
		return "the source was wiped: its root is gone"
	case was.ID != "" && was.ID != now.ID:
		return "the source was wiped or replaced: it is not the store that the log was recorded from"
	case now.Revision < p.newest:
		return fmt.Sprintf("the source was wiped or rolled back: it is at revision %d, and the log has reached %d", now.Revision, p.newest)
	}
	return ""
}

func describe(s *eventlog.Source) string {
	return fmt.Sprintf("%s://%s with the root %q", s.Kind, strings.Join(s.Addresses, ","), s.Root)
}
