package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	etcdBinary              = "etcd"
	oldEtcdBinary           = "etcd-old"
	apiServerBinary         = "kube-apiserver"
	controllerManagerBinary = "kube-controller-manager"
	schedulerBinary         = "kube-scheduler"
)

// ErrNotInstalled means that the options ask for the old etcd, the controller
// manager or the scheduler, and the binaries at hand do not include it.
// Those of setup-envtest never do.
var ErrNotInstalled = errors.New("an optional control plane binary is not installed")

// findAssets returns the folder of binaries, having checked that it holds the
// optional ones that opts asks for.
func findAssets(ctx context.Context, opts Options) (string, error) {
	dir := os.Getenv("KUBEBUILDER_ASSETS")
	if dir == "" {
		var err error
		if dir, err = installAssets(ctx); err != nil {
			return "", err
		}
	}
	for name, wanted := range map[string]bool{
		oldEtcdBinary:           opts.OldEtcd,
		controllerManagerBinary: opts.ControllerManager,
		schedulerBinary:         opts.Scheduler,
	} {
		if _, err := exec.LookPath(filepath.Join(dir, name)); wanted && err != nil {
			return "", fmt.Errorf("%w: %s has no %s; put it there, or install micromamba and unset KUBEBUILDER_ASSETS",
				ErrNotInstalled, dir, name)
		}
	}
	return dir, nil
}

func installAssets(ctx context.Context) (string, error) {
	_, thisFile, _, _ := runtime.Caller(0)
	script := filepath.Join(filepath.Dir(thisFile), "..", "..", "hack", "install-control-plane.sh")
	cmd := exec.CommandContext(ctx, "bash", script)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("KUBEBUILDER_ASSETS is not set, and %s failed: %w", script, err)
	}
	return strings.TrimSpace(string(out)), nil
}
