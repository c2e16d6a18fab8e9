package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/urfave/cli/v3"

	"github.com/watchbridge/watchbridge/eventlog"
	"github.com/watchbridge/watchbridge/internal/logdial"
)

func logLevelFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "log-level", Value: "info", Usage: "`LEVEL` of messages on standard error: debug, info, warn or error", Sources: cli.EnvVars("BRIDGE_LOG_LEVEL"),
		Validator: func(level string) error {
			if hclog.LevelFromString(level) == hclog.NoLevel {
				return errors.New("it must be debug, info, warn or error")
			}
			return nil
		},
	}
}

func newLogger(cmd *cli.Command) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Level: hclog.LevelFromString(cmd.String("log-level")), Output: cmd.Root().ErrWriter})
}

const defaultLog = "./bridge-data"

// logFlags pick the event log, which by default is at where.
func logFlags(where string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log", Value: where, Usage: "`WHERE` the event log is: a directory, or nats://host:port", Sources: cli.EnvVars("BRIDGE_LOG")},
		&cli.StringFlag{Name: "name", Value: eventlog.DefaultName, Usage: "`NAME` of the event log, for keeping several in one place", Sources: cli.EnvVars("BRIDGE_NAME")},
	}
}

// openLog opens the log that those flags pick.
func openLog(ctx context.Context, cmd *cli.Command, role logdial.Role) (*logdial.Log, error) {
	return logdial.Open(ctx, logdial.Config{Location: cmd.String("log"), Name: cmd.String("name"), Role: role, Logger: newLogger(cmd)})
}

// choose returns what a flag's value stands for.
func choose[T any](cmd *cli.Command, flag string, choices map[string]T) (T, error) {
	choice, ok := choices[cmd.String(flag)]
	if !ok {
		return choice, fmt.Errorf("--%s must be one of %s", flag, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
	return choice, nil
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print one JSON object a line"}
}

func dryRunFlag() cli.Flag {
	return &cli.BoolFlag{Name: "dry-run", Usage: "print what would be done, and write nothing"}
}

// arguments checks how many arguments a command has.
func arguments(cmd *cli.Command, least, most int) error {
	if n := cmd.NArg(); n < least || n > most {
		return fmt.Errorf("usage: %s [options] %s", cmd.FullName(), cmd.ArgsUsage)
	}
	return nil
}
