package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow/e2e/routes/subject"
)

const (
	// So many pods turn unready, one after another, and then so many get an annotation.
	unreadyPods, annotatedPods = 2000, 100
	trialTimeout               = 10 * time.Minute
)

// A result is in bytes and seconds.
type result struct {
	subject.Report // At the first complete table.
	seconds        float64
	cpuPerPod      float64
	inVain         float64 // Routes that were computed for the annotations.
}

// A trial is one run of one program.
type trial struct {
	*cluster
	requests io.Writer
	lines    *json.Decoder
	got      map[string]*subject.Route
}

// try measures a program, and leaves the cluster's routes as they were.
func (c *cluster) try(program, host string) (result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	process := exec.CommandContext(ctx, program, host)
	process.Stderr = os.Stderr
	stdin, inErr := process.StdinPipe()
	stdout, outErr := process.StdoutPipe()
	if err := errors.Join(inErr, outErr, process.Start()); err != nil {
		return result{}, err
	}
	changing := c.spread(unreadyPods)
	r, err := (&trial{c, stdin, json.NewDecoder(stdout), map[string]*subject.Route{}}).run(changing)
	err = errors.Join(err, stdin.Close(), process.Wait())
	for _, pod := range changing {
		_, undoErr := c.setReady(pod, corev1.ConditionTrue)
		err = errors.Join(err, undoErr)
	}
	return r, err
}

// spread returns up to n ready pods from all over the cluster.
func (c *cluster) spread(n int) (pods []*corev1.Pod) {
	n = min(n, len(c.ready))
	for i := range n {
		pods = append(pods, c.ready[i*len(c.ready)/n])
	}
	return pods
}

func (t *trial) run(changing []*corev1.Pod) (r result, err error) {
	if len(changing) == 0 {
		return r, errors.New("no route has a ready pod")
	}
	began := time.Now()
	if err := t.await(slices.Collect(maps.Keys(t.want))); err != nil {
		return r, err
	}
	r.seconds = time.Since(began).Seconds()
	if r.Report, err = t.report(); err != nil {
		return r, err
	}
	for _, pod := range changing {
		if _, err := t.turn(pod, corev1.ConditionFalse); err != nil {
			return r, err
		}
	}
	before, err := t.report()
	if err != nil {
		return r, err
	}
	r.cpuPerPod = before.CPU / float64(len(changing))

	for _, pod := range t.spread(annotatedPods) {
		if err := t.annotate(pod, time.Now().String()); err != nil {
			return r, err
		}
	}
	// A change that follows the annotations shows that the program has seen them.
	routes, err := t.turn(changing[0], corev1.ConditionTrue)
	if err != nil {
		return r, err
	}
	after, err := t.report()
	r.inVain = after.Recomputations - before.Recomputations - float64(routes)
	return r, err
}

// turn changes a pod, waits for its routes, and returns how many those are.
func (t *trial) turn(pod *corev1.Pod, ready corev1.ConditionStatus) (int, error) {
	changed, err := t.setReady(pod, ready)
	if err != nil {
		return 0, err
	}
	return len(changed), t.await(changed)
}

// await reads changes until the program has the right routes for some keys.
func (t *trial) await(keys []string) error {
	for _, key := range keys {
		for !reflect.DeepEqual(t.got[key], t.want[key]) {
			if _, err := t.next(); err != nil {
				return fmt.Errorf("waiting for the route of %s: %w", key, err)
			}
		}
	}
	return nil
}

func (t *trial) next() (line subject.Line, err error) {
	if err = t.lines.Decode(&line); line.Route != nil {
		t.got[line.Service] = line.Route
	} else {
		delete(t.got, line.Service)
	}
	return line, err
}

// report also checks the whole table, so that a wrong program gets no figures.
func (t *trial) report() (subject.Report, error) {
	_, err := fmt.Fprintln(t.requests)
	var line subject.Line
	for err == nil && line.Report == nil {
		line, err = t.next()
	}
	if err != nil {
		return subject.Report{}, err
	}
	if !reflect.DeepEqual(t.got, t.want) {
		return subject.Report{}, errors.New("its table is wrong")
	}
	return *line.Report, nil
}
