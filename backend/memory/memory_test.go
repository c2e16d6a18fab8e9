package memory_test

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/watchbridge/watchbridge/backend/backendtest"
	"github.com/watchbridge/watchbridge/backend/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backendtest.Open {
		store := memory.NewStore()
		return func(sessionTimeout time.Duration) backendtest.Client {
			c := store.Open(memory.Config{SessionTimeout: sessionTimeout})
			return backendtest.Client{Backend: c, Disconnect: c.Disconnect, Reconnect: c.Reconnect}
		}
	})
}
