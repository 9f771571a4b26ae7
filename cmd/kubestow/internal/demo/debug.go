package demo

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowdebug"
)

// DebugAddress returns where the debug page is served for a port. It has no access
// control, so that is always loopback.
func DebugAddress(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func serveDebugPage(port int, cache health.Reporter) (stop func() error, err error) {
	listener, err := net.Listen("tcp", DebugAddress(port))
	if err != nil {
		return nil, fmt.Errorf("cannot serve the debug page: %w", err)
	}
	server := &http.Server{Handler: stowdebug.NewHandler(cache), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // It ends with stop.
	return server.Close, nil
}
