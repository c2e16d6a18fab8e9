package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Serve opens and runs a daemon. It answers /readyz on the listener from the
// start, unless that is nil.
func Serve(ctx context.Context, cfg Config, listener net.Listener) error {
	var opened atomic.Pointer[Daemon]
	if listener != nil {
		defer serveHTTP(listener, cfg.Logger, func() []string {
			if d := opened.Load(); d != nil {
				return d.NotReady()
			}
			return []string{"starting"}
		})()
	}
	d, err := Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer d.Close()
	opened.Store(d)
	if listener != nil {
		cfg.Logger.Info("serving readiness", "url", fmt.Sprintf("http://%s/readyz", listener.Addr()))
	}
	return d.Run(ctx)
}

func serveHTTP(listener net.Listener, logger hclog.Logger, notReady func() []string) (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reasons := notReady(); len(reasons) > 0 {
			http.Error(w, "not ready\n"+strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("stopped serving readiness", "error", err)
		}
	}()
	return func() {
		_ = server.Close()
		<-done
	}
}
