package main

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// command prepares a container's process, with nothing of the agent's environment.
// The caller closes the log, which holds the output of the latest run.
func command(podDir string, spec *corev1.Pod, c *corev1.Container) (_ *exec.Cmd, log *os.File, _ error) {
	home := filepath.Join(podDir, "home")
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, nil, err
	}
	cmd := &exec.Cmd{
		Args: slices.Concat(c.Command, c.Args),
		Dir:  cmp.Or(c.WorkingDir, home),
		Env:  []string{"PATH=" + defaultPath, "HOME=" + home, "HOSTNAME=" + cmp.Or(spec.Spec.Hostname, spec.Name)},
	}
	path := defaultPath
	for _, variable := range c.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value) // The last of a name wins.
		if variable.Name == "PATH" {
			path = variable.Value
		}
	}
	if cmd.Path = lookPath(c.Command[0], path); cmd.Path == "" {
		return nil, nil, errors.New("the command is not in the container's PATH")
	}
	log, err := os.OpenFile(filepath.Join(podDir, fileName(c.Name)+".log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	cmd.Stdout, cmd.Stderr = log, log
	return cmd, log, err
}

// lookPath searches the container's PATH, where exec.LookPath would search the agent's.
func lookPath(name, path string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); filepath.IsAbs(dir) && err == nil {
			return found
		}
	}
	return ""
}
