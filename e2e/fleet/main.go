// Command fleet measures a program that has one informer factory for each of many clusters,
// on kubestow and on client-go, and prints a Markdown table. Run it as
//
//	make bench-fleet ARGS='-clusters 10,100,1000'
//
// Each cluster is a stowtest server on loopback with every hundredth pod. Each measurement
// has a process of its own, and counts its clientsets and connections.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow/e2e/bench/input"
	"github.com/kubestow/kubestow/e2e/bench/table"
	"github.com/kubestow/kubestow/internal/printable"
	"github.com/kubestow/kubestow/stowtest"
)

const stride = 100

func main() {
	sizes := flag.String("clusters", "10,100,1000", "the `numbers` of clusters")
	file := flag.String("file", "", "use the pods in this `file` of JSON lines, gzipped or not, in place of 10,000 generated ones")
	rounds := flag.Int("rounds", 3, "how many times to measure")
	subject := flag.String("subject", "", "be the measured process")
	flag.Parse()
	var err error
	if *subject != "" {
		err = beSubject(*subject, flag.Args())
	} else {
		err = compare(*sizes, *file, *rounds)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench-fleet:", err)
		os.Exit(1)
	}
}

func compare(sizes, file string, rounds int) error {
	if rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	pods, err := input.Pods(file)
	if err != nil {
		return err
	}
	if len(pods) < stride {
		return fmt.Errorf("%s has %d pods, and %d are needed", file, len(pods), stride)
	}
	lines := [][]string{{"Figure", clientGo, unpooled, pooled, "Ratio with a pool"}}
	for size := range strings.SplitSeq(sizes, ",") {
		clusters, err := strconv.Atoi(size)
		if err != nil || clusters < 1 {
			return errors.New("-clusters must be numbers, such as 10,100")
		}
		results, err := measure(pods, clusters, rounds)
		if err != nil {
			return err
		}
		row := func(label string, figure func(result) float64, format func(float64) string) {
			line, medians := []string{printable.Count(clusters) + " clusters: " + label}, map[string]float64{}
			for _, subject := range subjects() {
				medians[subject] = table.MedianOf(results[subject], figure)
				line = append(line, format(medians[subject]))
			}
			lines = append(lines, append(line, table.Ratio(medians[clientGo], medians[pooled])))
		}
		row("memory", func(r result) float64 { return r.Heap }, printable.Bytes)
		row("memory for each further cluster", func(r result) float64 { return r.Further }, printable.Bytes)
		row("peak RSS growth", func(r result) float64 { return r.PeakRSS }, printable.Bytes)
		row("CPU to sync", func(r result) float64 { return r.CPU }, func(seconds float64) string { return fmt.Sprintf("%.2f s", seconds) })
	}
	_, err = fmt.Print(table.Markdown(lines))
	return err
}

// measure serves a tenth more clusters than it is asked for, to find what a further one costs.
func measure(pods []*corev1.Pod, clusters, rounds int) (map[string][]result, error) {
	each := len(pods) / stride
	args := []string{strconv.Itoa(clusters), strconv.Itoa(each)}
	for c := range clusters + max(1, clusters/10) {
		server := stowtest.NewServer()
		defer server.Close()
		for i := range each {
			if err := server.Put(pods[i*stride+c%stride]); err != nil {
				return nil, err
			}
		}
		config, err := server.Listen()
		if err != nil {
			return nil, err
		}
		args = append(args, config.Host)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	results := map[string][]result{}
	for range rounds {
		for _, subject := range subjects() {
			process := exec.Command(self, append([]string{"-subject", subject}, args...)...)
			process.Stderr = os.Stderr
			output, err := process.Output()
			var r result
			if err := errors.Join(err, json.Unmarshal(output, &r)); err != nil {
				return nil, fmt.Errorf("%s: %w", subject, err)
			}
			results[subject] = append(results[subject], r)
		}
	}
	return results, nil
}
