// Command kubestow shows what kubestow saves. Start with "kubestow demo".
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/kubestow/kubestow/internal/printable"
)

// exitInterrupted is what a shell reports for a command that Ctrl-C ended.
const exitInterrupted = 130

func main() { os.Exit(run()) }

func run() (exitCode int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process, whatever it waits for.
	// A closed pipe becomes an error, so that there is time to save the state.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	klog.SetLogger(logr.Discard())

	switch err := newRootCommand(os.Args).ExecuteContext(ctx); {
	case err == nil || isClosedPipe(err):
		return 0
	case ctx.Err() != nil:
		tell(os.Stderr, "interrupted")
		return exitInterrupted
	default:
		tell(os.Stderr, err.Error())
		return 1
	}
}

// tell prints a message as one line.
func tell(stderr io.Writer, message string) {
	fmt.Fprintln(stderr, "kubestow:", printable.Text(strings.Join(strings.Fields(message), " ")))
}

// isClosedPipe reports whether the reader of the output has left, as head does.
func isClosedPipe(err error) bool {
	const windowsBrokenPipe, windowsNoData = syscall.Errno(109), syscall.Errno(232)
	write, ok := errors.AsType[*os.PathError](err) // A broken connection is not one.
	if !ok || write.Path != os.Stdout.Name() {
		return false
	}
	return errors.Is(err, syscall.EPIPE) || runtime.GOOS == "windows" && (errors.Is(err, windowsBrokenPipe) || errors.Is(err, windowsNoData))
}
