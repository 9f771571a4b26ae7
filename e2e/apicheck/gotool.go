package main

import (
	"fmt"
	"os/exec"
	"strings"
)

// goTool returns the lines that the go command prints.
func goTool(dir string, args ...string) ([]string, error) {
	var stderr strings.Builder
	command := exec.Command("go", args...)
	command.Dir, command.Stderr = dir, &stderr
	stdout, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return lines(string(stdout)), nil
}
