// Package logging supplies the logger of a config that names none.
package logging

import "github.com/hashicorp/go-hclog"

// Named returns a sublogger of logger, or a silent one if logger is nil.
func Named(logger hclog.Logger, name string) hclog.Logger {
	if logger == nil {
		return hclog.NewNullLogger()
	}
	return logger.Named(name)
}
