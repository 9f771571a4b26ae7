package main

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"os/exec"

	corev1 "k8s.io/api/core/v1"
)

const subjectFlag = "mirror-of"

// A sample is the subject's answer to each line that it is sent.
type sample struct {
	Table      digest
	Fast, Slow uint64 // The UIDs that each subscriber's changes add up to, as in a digest.
	AtRest     bool   // Whether the watch is current and no subscriber is behind.
	Relists    uint64
	Heap       int64 // Live bytes, over those before the cache was made.
	Goroutines int
}

// A digest stands for a set of pods, in any order, and takes no memory to speak of.
type digest struct {
	Pods          int
	UIDs, Content uint64
}

func (d *digest) add(pod *corev1.Pod) error {
	encoded, err := pod.Marshal()
	d.Pods++
	d.UIDs += hash([]byte(pod.UID))
	d.Content += hash(encoded)
	return err
}

func hash(data []byte) uint64 {
	h := fnv.New64a()
	h.Write(data)
	return h.Sum64()
}

// A subject is the measured process, from outside.
type subject struct {
	process  *exec.Cmd
	requests io.WriteCloser
	samples  *json.Decoder
}

// startSubject returns once the subject has synced.
func startSubject(ctx context.Context, kubeconfig string) (*subject, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &subject{process: exec.CommandContext(ctx, self, "-"+subjectFlag, kubeconfig)}
	s.process.Stderr = os.Stderr
	if s.requests, err = s.process.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := s.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s.samples = json.NewDecoder(answers)
	if err := s.process.Start(); err != nil {
		return nil, err
	}
	if _, err := s.sample(); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *subject) sample() (answer sample, err error) {
	if _, err = fmt.Fprintln(s.requests); err == nil {
		err = s.samples.Decode(&answer)
	}
	if err != nil {
		err = fmt.Errorf("the mirror's process does not answer: %w", err)
	}
	return answer, err
}

// stop ends the subject, which has already printed any failure of its own.
func (s *subject) stop() {
	_ = s.requests.Close()
	_ = s.process.Wait()
}
