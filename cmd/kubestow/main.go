// Command kubestow shows what kubestow saves. Start with "kubestow demo".
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

// exitInterrupted is what a shell reports for a command that Ctrl-C ended.
const exitInterrupted = 130

func main() { os.Exit(run()) }

func run() (exitCode int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch err := newRootCommand().ExecuteContext(ctx); {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "kubestow: interrupted")
		return exitInterrupted
	default:
		fmt.Fprintln(os.Stderr, "kubestow:", strings.Join(strings.Fields(err.Error()), " "))
		return 1
	}
}
