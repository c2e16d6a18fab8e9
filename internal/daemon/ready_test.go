package daemon

import (
	"testing"
	"time"
)

func TestKeepingUp(t *testing.T) {
	var b backlog
	for _, step := range []struct {
		why               string
		second            int64
		recorded, applied uint64
		healthy, want     bool
	}{
		{"the first scan is not applied yet", 0, 100, 50, true, false},
		{"now it is, and a short lag is fine", 1, 110, 100, true, true},
		{"always a little behind", 5, 200, 190, true, true},
		{"but never for long", 9, 300, 290, true, true},
		{"an event has waited too long", 14, 400, 295, true, false},
		{"caught up with that one", 15, 500, 300, true, true},
		{"idle for a long time", 99, 500, 500, true, true},
		{"a fault", 100, 600, 500, false, false},
		{"what built up in it comes first", 101, 700, 699, true, false},
		{"and then it is ready", 102, 705, 700, true, true},
	} {
		if got := b.keepingUp(time.Unix(step.second, 0), step.recorded, step.applied, step.healthy); got != step.want {
			t.Errorf("%s: got %v", step.why, got)
		}
	}
}
