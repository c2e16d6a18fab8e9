package etcd

import (
	"github.com/hashicorp/go-hclog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// zapLogger routes the client's log into ours, at debug level: what matters to
// the caller comes back as an error.
func zapLogger(logger hclog.Logger) *zap.Logger {
	return zap.New(zapcore.NewCore(
		zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"}),
		zapcore.AddSync(logger.StandardWriter(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})),
		zap.LevelEnablerFunc(func(zapcore.Level) bool { return logger.IsDebug() }),
	))
}
