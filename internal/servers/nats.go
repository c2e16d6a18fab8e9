package servers

import (
	"context"
	"net/netip"

	"github.com/hashicorp/go-hclog"

	"github.com/watchbridge/watchbridge/internal/natsd"
)

// NATS starts a NATS server in this process, with default limits and no token.
func NATS(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{Dir: opts.Dir}
	s.launch = func(context.Context) (func(), error) {
		port := netip.MustParseAddrPort(s.Address).Port()
		server, err := natsd.Start(natsd.Options{Dir: s.Dir, Port: int(port), NoSync: opts.NoSync, Logger: hclog.NewNullLogger()})
		if err != nil {
			return nil, err
		}
		return server.Stop, nil
	}
	return s.begin(ctx)
}
