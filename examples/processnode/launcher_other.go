//go:build !linux && !darwin

package main

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
)

var errUnsupported = errors.New("not supported on " + runtime.GOOS + ": it needs the process groups of Linux or macOS")

type launcher struct{}

func newLauncher(context.Context, string) (*launcher, error) { return nil, errUnsupported }

func (*launcher) close() {}

func (*launcher) run(_ *exec.Cmd, _, _ <-chan struct{}) (int, error) { return 0, errUnsupported }
