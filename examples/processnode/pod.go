package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

const (
	firstRestartDelay = time.Second
	maxRestartDelay   = time.Minute
)

// A pod supervises one pod's processes.
type pod struct {
	dir      string // For logs, and the default working folder.
	launcher *launcher
	changed  func()

	stopping, killing context.Context
	askToStop, kill   context.CancelFunc
	once              sync.Once     // Starts the supervisor, or rules that out.
	done              chan struct{} // Closed once nothing runs or will.

	mu        sync.Mutex
	state     *podState
	suspended bool // Whether the agent is exiting, which is not the pod's end.
}

func newPod(dir string, state *podState, launcher *launcher, changed func()) *pod {
	p := &pod{dir: dir, state: state, launcher: launcher, changed: changed, done: make(chan struct{})}
	p.killing, p.kill = context.WithCancel(context.Background())
	p.stopping, p.askToStop = context.WithCancel(p.killing)
	return p
}

func (p *pod) status() *corev1.PodStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.status()
}

// update changes the state, and reports whether that was saved.
func (p *pod) update(change func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if p.suspended {
		return false
	}
	defer p.changed()
	err := p.state.save(p.dir + stateSuffix)
	if err != nil {
		klog.ErrorS(err, "Cannot save a pod's state", "pod", klog.KRef(p.state.ID.Namespace, p.state.ID.Name))
	}
	return err == nil
}

// start runs the containers that have not finished. Only its first call counts.
func (p *pod) start(spec *corev1.Pod) {
	p.once.Do(func() {
		go func() {
			p.supervise(spec)
			p.finish()
		}()
	})
}

func (p *pod) supervise(spec *corev1.Pod) {
	for i, state := range p.state.Init {
		if p.keepRunning(spec, &spec.Spec.InitContainers[i], state); !state.succeeded() {
			return
		}
	}
	var running sync.WaitGroup
	for i, state := range p.state.Main {
		running.Go(func() { p.keepRunning(spec, &spec.Spec.Containers[i], state) })
	}
	running.Wait()
}

// keepRunning is the only writer of a container's state while it lasts.
func (p *pod) keepRunning(spec *corev1.Pod, c *corev1.Container, state *containerState) {
	for delay := firstRestartDelay; state.Status.State.Waiting != nil && p.stopping.Err() == nil; delay = min(2*delay, maxRestartDelay) {
		began := time.Now()
		exit := startError(errors.New("the node cannot save its state"))
		// Saving first means that no crash can make a container run twice unnoticed.
		if p.update(state.started) {
			exit = p.runOnce(spec, c)
		}
		p.update(func() { state.exited(exit, p.stopping.Err() == nil) })
		if time.Since(began) > 2*maxRestartDelay {
			delay = firstRestartDelay
		}
		if state.Status.State.Waiting != nil {
			sleep(p.stopping, delay)
		}
	}
}

func (p *pod) runOnce(spec *corev1.Pod, c *corev1.Container) *corev1.ContainerStateTerminated {
	cmd, log, err := command(p.dir, spec, c)
	if err != nil {
		return startError(err)
	}
	defer log.Close()
	code, err := p.launcher.run(cmd, p.stopping.Done(), p.killing.Done())
	switch {
	case err != nil:
		return startError(err)
	case code == 0:
		return &corev1.ContainerStateTerminated{Reason: "Completed"}
	}
	return &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: int32(code)}
}

func startError(err error) *corev1.ContainerStateTerminated {
	// The path may come from a Secret, and this message is saved to disk.
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s: %w", withPath.Op, withPath.Err)
	}
	return &corev1.ContainerStateTerminated{Reason: "StartError", ExitCode: 128, Message: err.Error()}
}

func (p *pod) finish() {
	defer close(p.done)
	if p.stopping.Err() != nil {
		p.update(func() {
			for _, c := range p.state.containers() {
				c.abandon()
			}
		})
	}
}

// stop sends SIGTERM to the containers, and ends their restarts.
func (p *pod) stop() {
	p.askToStop()
	p.once.Do(p.finish)
}

// remove kills the containers, and deletes the pod's files.
func (p *pod) remove(ctx context.Context) error {
	p.kill()
	p.stop()
	select {
	case <-p.done:
	case <-ctx.Done():
		return fmt.Errorf("waiting for the pod's processes to die: %w", ctx.Err())
	}
	if err := os.RemoveAll(p.dir); err != nil {
		klog.ErrorS(err, "Cannot remove all of a pod's files") // No reason to keep the pod.
	}
	if err := os.Remove(p.dir + stateSuffix); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// suspend ends the containers, by force once ctx ends, and leaves the saved state
// for the next agent to resume.
func (p *pod) suspend(ctx context.Context) {
	p.update(func() { p.suspended = true })
	p.stop()
	defer context.AfterFunc(ctx, p.kill)()
	<-p.done
}
