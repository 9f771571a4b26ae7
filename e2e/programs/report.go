package main

import (
	"fmt"
	"runtime"

	"github.com/kubestow/kubestow/e2e/bench/table"
	"github.com/kubestow/kubestow/e2e/programs/subject"
	"github.com/kubestow/kubestow/internal/printable"
)

// results have each round's report.
type results map[measurement][]subject.Report

type measurement struct {
	program, cache string
	phase          int
}

func (r results) add(program, cache string, phases []subject.Report) {
	for phase, report := range phases {
		m := measurement{program, cache, phase}
		r[m] = append(r[m], report)
	}
}

// A figure is a line of the table.
type figure struct {
	label  string
	phase  int
	of     func(subject.Report) float64
	format func(float64) string
}

func (o options) figures() []figure {
	rss := func(r subject.Report) float64 { return r.PeakRSS }
	cpu := func(r subject.Report) float64 { return r.CPU }
	heap := func(r subject.Report) float64 { return r.LiveHeap }
	start := fmt.Sprintf("%g s", o.start.Seconds())
	figures := []figure{
		{"Peak RSS in the first " + start, 0, rss, printable.Bytes},
		{"CPU in the first " + start, 0, cpu, printable.Seconds},
		{"Live heap at " + start, 0, heap, printable.Bytes},
	}
	if o.rollouts == 0 {
		return figures
	}
	return append(figures,
		figure{fmt.Sprintf("Peak RSS over the next %d rollouts", o.rollouts), 1, rss, printable.Bytes},
		figure{"CPU for those rollouts", 1, cpu, printable.Seconds},
		figure{"Live heap after them", 1, heap, printable.Bytes},
	)
}

// markdown returns a table that compares each cache with the first.
func (r results) markdown(o options) string {
	head := []string{"Figure", o.caches[0]}
	for _, cache := range o.caches[1:] {
		head = append(head, cache, "Ratio")
	}
	lines := [][]string{head}
	for _, program := range o.programs {
		lines = append(lines, append([]string{"**" + program.title + "**"}, make([]string, len(head)-1)...))
		for _, f := range o.figures() {
			peer, text := r.cell(f, program.name, o.caches[0])
			line := []string{f.label, text}
			for _, cache := range o.caches[1:] {
				ours, text := r.cell(f, program.name, cache)
				line = append(line, text, table.Ratio(peer, ours))
			}
			lines = append(lines, line)
		}
	}
	return table.Markdown(lines)
}

func (r results) cell(f figure, program, cache string) (median float64, text string) {
	rounds := r[measurement{program, cache, f.phase}]
	if len(rounds) == 0 {
		return 0, "failed"
	}
	median = table.MedianOf(rounds, f.of)
	return median, f.format(median)
}

func (o options) describe(deployments, nodes int) string {
	pods := "generated pods"
	if len(o.files) > 0 {
		pods = "pods from files"
	}
	text := fmt.Sprintf("%s %s in %s Deployments on %s Nodes, on a real control plane, median of %d, %s on %s/%s with %d cores",
		printable.Count(o.pods), pods, printable.Count(deployments), printable.Count(nodes),
		o.rounds, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if o.cpuProfile != "" || o.memProfile != "" {
		text += ", distorted by profiling"
	}
	return text
}
