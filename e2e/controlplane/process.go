package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

const (
	// patience is generous because an API server reads every stored object
	// before it is ready, and because test machines are busy.
	patience     = 5 * time.Minute
	pollInterval = 50 * time.Millisecond
	logTailBytes = 4096
)

// A process is one run of a server. A nil one counts as not running.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// launch starts a binary and waits until ready succeeds. If that never
// happens it kills the process, and the error ends with the tail of its log.
func (c *ControlPlane) launch(ctx context.Context, binary string, args []string, ready func(context.Context) error) (*process, error) {
	logPath := c.path(binary + ".log")
	p, err := spawn(filepath.Join(c.assets, binary), args, logPath)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", binary, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(errors.New(p.cmd.ProcessState.String()))
		case <-ctx.Done():
		}
	}()
	if err := eventually(ctx, binary, ready); err != nil {
		p.kill()
		return nil, fmt.Errorf("%w\nits log ends:\n%s", err, tail(logPath))
	}
	return p, nil
}

func spawn(path string, args []string, logPath string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	// An inherited environment could name a proxy, or the cluster that we run in.
	cmd.Env = []string{"HOME=" + filepath.Dir(logPath)}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	disarm, err := onOurDeath(`kill -9 "$1"`, strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		disarm()
		close(p.exited)
	}()
	return p, nil
}

// onOurDeath has a shell run script, with arg as $1, if this process dies
// before it calls disarm. The shell waits on a pipe that only we hold open,
// which works however we die. On Windows it does nothing.
func onOurDeath(script, arg string) (disarm func(), err error) {
	if runtime.GOOS == "windows" {
		return func() {}, nil
	}
	cmd := exec.Command("sh", "-c", `trap '' HUP INT QUIT TERM; read -r _; `+script, "sh", arg)
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting a watchdog: %w", err)
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}, nil
}

func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	if p.running() {
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

// stop asks the process to exit, and kills it if ctx ends first.
func (p *process) stop(ctx context.Context) error {
	if !p.running() {
		return nil
	}
	defer p.kill()
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// eventually polls check until it succeeds, or reports how it last failed.
func eventually(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w; the last attempt said: %w", what, context.Cause(ctx), last)
		case <-time.After(pollInterval):
		}
	}
}

func tail(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer f.Close()
	_, _ = f.Seek(-logTailBytes, io.SeekEnd) // A shorter log is read from its start.
	text, _ := io.ReadAll(io.LimitReader(f, logTailBytes))
	return string(text)
}

// freePorts picks ports below the ephemeral range, so that no outgoing
// connection takes one while its server is down.
func freePorts(n int) ([]int, error) {
	const first, count, attempts = 12000, 20000, 200
	var ports []int
	var listeners []net.Listener
	defer func() {
		for _, l := range listeners {
			_ = l.Close()
		}
	}()
	var lastErr error
	for range attempts {
		port := first + rand.IntN(count)
		l, err := net.Listen("tcp", loopback(port))
		if err != nil {
			lastErr = err
			continue
		}
		listeners = append(listeners, l)
		if ports = append(ports, port); len(ports) == n {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("finding a free port: %w", lastErr)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
