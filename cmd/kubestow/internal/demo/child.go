package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
)

// A child is the parent's side of a [Mirror].
type child struct {
	library string
	costs   *costs

	process *exec.Cmd
	in      io.Writer
	out     *json.Decoder
	stderr  lastLine
}

func (c *child) start(ctx context.Context, command []string, url string) error {
	c.process = exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{c.library, url})...)
	c.process.Stderr = &c.stderr
	in, err := c.process.StdinPipe()
	if err != nil {
		return err
	}
	out, err := c.process.StdoutPipe()
	if err != nil {
		return err
	}
	c.in, c.out = in, json.NewDecoder(out)
	return c.process.Start()
}

// receive waits for the child's next report.
func (c *child) receive() error {
	if c.out.Decode(c.costs) == nil {
		return nil
	}
	c.stop()
	err := fmt.Errorf("the %s mirror ended early (%s)", c.library, c.process.ProcessState)
	if c.stderr != "" {
		return fmt.Errorf("%w: %s", err, c.stderr)
	}
	return err
}

// finish has the child catch up with the last change, and report in full.
func (c *child) finish(last version) error {
	_ = json.NewEncoder(c.in).Encode(last) // If the child is gone, receive says why.
	return c.receive()
}

// stop may be called again, and on a child that has ended.
func (c *child) stop() {
	_ = c.process.Process.Kill()
	_ = c.process.Wait()
}

// lastLine keeps the last line of the latest write that has any text.
type lastLine string

func (l *lastLine) Write(p []byte) (int, error) {
	if text := strings.TrimSpace(string(p)); text != "" {
		*l = lastLine(text[strings.LastIndexByte(text, '\n')+1:])
	}
	return len(p), nil
}
