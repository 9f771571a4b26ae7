// Command routes measures examples/routes beside the same table on client-go and on
// Istio's krt, and prints a Markdown table. Run it as
//
//	make bench-routes ARGS='-copies 1,10'
//
// The server is a stowtest server on loopback. Each program is a binary and a process of
// its own, and its figures are those of the whole process.
//
// This is a module of its own because it depends on Istio.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubestow/kubestow/e2e/bench/input"
	"github.com/kubestow/kubestow/e2e/bench/table"
	"github.com/kubestow/kubestow/internal/printable"
)

// programs are the folders in cmd. Ours is the last.
func programs() []string { return []string{"client-go", "krt", "derive"} }

func main() {
	sizes := flag.String("copies", "1,10", "the `numbers` of copies of the pods to measure with")
	file := flag.String("file", "", "use the pods in this `file` of JSON lines, gzipped or not, in place of 10,000 generated ones")
	rounds := flag.Int("rounds", 3, "how many times to measure")
	flag.Parse()
	if err := run(*sizes, *file, *rounds); err != nil {
		fmt.Fprintln(os.Stderr, "bench-routes:", err)
		os.Exit(1)
	}
}

func run(sizes, file string, rounds int) error {
	if rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	pods, err := input.Pods(file)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "kubestow-routes-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", dir, "./cmd/...").CombinedOutput(); err != nil {
		return fmt.Errorf("building the programs: %w\n%s", err, output)
	}
	lines := [][]string{slices.Concat([]string{"Figure"}, programs(), []string{"Against client-go", "Against krt"})}
	for size := range strings.SplitSeq(sizes, ",") {
		copies, err := strconv.Atoi(size)
		if err != nil || copies < 1 {
			return errors.New("-copies must be numbers, such as 1,10")
		}
		rows, err := measure(dir, pods, copies, rounds)
		if err != nil {
			return err
		}
		lines = append(lines, rows...)
	}
	_, err = fmt.Print(table.Markdown(lines))
	return err
}

func measure(dir string, pods []*corev1.Pod, copies, rounds int) (lines [][]string, _ error) {
	c, err := newCluster(pods, copies)
	if err != nil {
		return nil, err
	}
	defer c.server.Close()
	config, err := c.server.Listen()
	if err != nil {
		return nil, err
	}
	results, order := map[string][]result{}, programs()
	for range rounds {
		for _, program := range order {
			r, err := c.try(filepath.Join(dir, program), config.Host)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", program, err)
			}
			results[program] = append(results[program], r)
		}
		slices.Reverse(order) // So that no program always goes first.
	}

	title := fmt.Sprintf("**%s pods and %s Services**", printable.Count(copies*len(pods)), printable.Count(c.services))
	lines = append(lines, []string{title, "", "", "", "", ""})
	row := func(label string, figure func(result) float64, format func(float64) string) {
		line, medians := []string{label}, []float64{}
		for _, program := range programs() {
			median := table.MedianOf(results[program], figure)
			line, medians = append(line, format(median)), append(medians, median)
		}
		lines = append(lines, append(line, table.Ratio(medians[0], medians[2]), table.Ratio(medians[1], medians[2])))
	}
	row("Live heap", func(r result) float64 { return r.LiveHeap }, printable.Bytes)
	row("Peak RSS", func(r result) float64 { return r.PeakRSS }, printable.Bytes)
	row("CPU to the first complete table", func(r result) float64 { return r.CPU }, printable.Seconds)
	row("Time to the first complete table", func(r result) float64 { return r.seconds }, printable.Seconds)
	row("CPU for a pod that turns unready", func(r result) float64 { return r.cpuPerPod }, printable.Seconds)
	row("Routes computed for unread annotations", func(r result) float64 { return r.inVain }, func(n float64) string { return fmt.Sprint(n) })
	return lines, nil
}
