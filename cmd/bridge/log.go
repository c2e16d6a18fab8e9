package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/watchbridge/watchbridge/backend"
	"github.com/watchbridge/watchbridge/eventlog"
	"github.com/watchbridge/watchbridge/internal/display"
	"github.com/watchbridge/watchbridge/internal/logdial"
	"github.com/watchbridge/watchbridge/internal/when"
)

func logCommand() *cli.Command {
	return &cli.Command{
		Name: "log", Usage: "print the event log",
		Description: "It works whether or not the daemon is running.",
		Flags: append(logFlags(defaultLog),
			&cli.StringFlag{Name: "path", Usage: "only events at or beneath `PATH`, which is relative to the source's root"},
			&cli.StringFlag{Name: "group", Usage: "only the commits, rebalances and gaps of `GROUP`"},
			&cli.StringSliceFlag{Name: "type", Usage: "only events of `TYPE`, such as node.deleted, or node for all three"},
			&cli.StringFlag{Name: "since", Usage: "only events since `TIME`: an age such as 15m, a local date and time, or RFC 3339"},
			&cli.Uint64Flag{Name: "from", Usage: "start at position `SEQ`", HideDefault: true},
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "wait for further events"},
			jsonFlag(),
		),
		Action: printLog,
	}
}

func printLog(ctx context.Context, cmd *cli.Command) error {
	q, err := logQuery(cmd)
	if err != nil {
		return err
	}
	log, err := openLog(ctx, cmd, logdial.Reader)
	if err != nil {
		return err
	}
	defer log.Close()
	out := bufio.NewWriter(cmd.Root().Writer)
	for event, err := range log.Read(ctx, q) {
		if err == nil {
			err = printEvent(cmd, out, event)
		}
		if err == nil && q.Follow {
			err = out.Flush()
		}
		if err != nil && (!q.Follow || ctx.Err() == nil) {
			return cmp.Or(out.Flush(), err)
		}
	}
	return out.Flush()
}

func printEvent(cmd *cli.Command, out io.Writer, event eventlog.Event) error {
	if cmd.Bool("json") {
		return display.JSON(out, event)
	}
	_, err := fmt.Fprintln(out, display.Event(event))
	return err
}

func logQuery(cmd *cli.Command) (q eventlog.Query, err error) {
	if err := arguments(cmd, 0, 0); err != nil {
		return q, err
	}
	q.From, q.Follow, q.Group = cmd.Uint64("from"), cmd.Bool("follow"), cmd.String("group")
	if path := cmd.String("path"); path != "" {
		q.Path = "/" + strings.TrimPrefix(strings.TrimSuffix(path, "/"), "/")
		if err := backend.ValidatePath(q.Path); err != nil {
			return q, fmt.Errorf("--path: %w", err)
		}
	}
	if since := cmd.String("since"); since != "" {
		if q.Since, err = when.Parse(since, time.Now()); err != nil {
			return q, fmt.Errorf("--since: %w", err)
		}
	}
	q.Types, err = eventTypes(cmd.StringSlice("type"))
	return q, err
}

func eventTypes(lists []string) (types []eventlog.Type, _ error) {
	for _, list := range lists {
		for name := range strings.SplitSeq(list, ",") {
			name, before := strings.TrimSuffix(strings.TrimSpace(name), ".*"), len(types)
			for _, t := range eventlog.Types() {
				if strings.HasPrefix(string(t)+".", name+".") {
					types = append(types, t)
				}
			}
			if len(types) == before {
				return nil, fmt.Errorf("--type: %q is none of %v", name, eventlog.Types())
			}
		}
	}
	return types, nil
}
