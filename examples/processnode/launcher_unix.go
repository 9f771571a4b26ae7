//go:build linux || darwin

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Each container's process group is led by a guard, which runs this script. It says
// that it is ready, waits for its input to close, and kills its own group. The agent
// holds the other end of that input, so containers die with the agent however it dies.
//
// No process ID is ever saved. The agent signals a group only while the guard is its
// own unreaped child, and until then the kernel gives that number to no one else.
const guardScript = `trap '' HUP INT QUIT TERM USR1 USR2 ALRM PIPE; echo; read -r _; kill -s KILL 0`

const lockWait = 5 * time.Second

// A launcher starts processes that cannot outlive the agent.
type launcher struct {
	// Guards inherit the lock, so the next agent gets it only when they have all fired.
	lock *os.File
}

func newLauncher(ctx context.Context, stateDir string) (*launcher, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(stateDir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return &launcher{lock}, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || !sleep(ctx, 50*time.Millisecond) {
			lock.Close()
			return nil, fmt.Errorf("cannot lock %s (is another processnode using it?): %w", stateDir, err)
		}
	}
}

func (l *launcher) close() { l.lock.Close() }

// run returns cmd's exit code, having killed whatever it left in its group. It sends
// the group SIGTERM when stop closes, and SIGKILL when kill does.
func (l *launcher) run(cmd *exec.Cmd, stop, kill <-chan struct{}) (int, error) {
	guard, err := l.startGuard()
	if err != nil {
		return 0, fmt.Errorf("starting the guard: %w", err)
	}
	defer reap(guard)

	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case <-stop:
			stop = nil
			signalGroup(guard, syscall.SIGTERM)
		case <-kill:
			kill = nil
			signalGroup(guard, syscall.SIGKILL)
			_ = cmd.Process.Kill() // It may have left the group. This fails if it has exited.
		case err := <-exited:
			if cmd.ProcessState == nil {
				return 0, err
			}
			return exitCode(cmd.ProcessState), nil
		}
	}
}

func (l *launcher) startGuard() (*exec.Cmd, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript, "processnode-guard")
	guard.Env, guard.Dir, guard.ExtraFiles = []string{}, "/", []*os.File{l.lock}
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil { // The Cmd keeps it open until Wait.
		return nil, err
	}
	ready, err := guard.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		reap(guard)
		return nil, err
	}
	return guard, nil
}

// signalGroup must not be called after reap.
func signalGroup(guard *exec.Cmd, signal syscall.Signal) {
	_ = syscall.Kill(-guard.Process.Pid, signal) // It fails only if none is left that it may signal.
}

func reap(guard *exec.Cmd) {
	signalGroup(guard, syscall.SIGKILL)
	_ = guard.Wait() // It reports that signal.
}

func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
