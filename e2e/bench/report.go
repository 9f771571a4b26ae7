package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/kubestow/kubestow/e2e/bench/job"
	"github.com/kubestow/kubestow/internal/printable"
)

// A report is the outcome of a run, as -json saves it.
type report struct {
	Setting string   `json:"setting"`
	Rows    []result `json:"rows"`
}

type result struct {
	Group string     `json:"group"`
	Label string     `json:"label"`
	Of    job.Figure `json:"figure"`
	Peer  cell       `json:"peer,omitzero"`
	Ours  cell       `json:"ours"`
	Bar   bar        `json:"bar,omitzero"`
}

type cell struct {
	Subject job.Subject `json:"subject"`
	Rounds  []float64   `json:"rounds"` // In bytes, seconds or cores.
}

// newReport leaves out the rows whose trials failed or never ran.
func newReport(o options, rows []row, samples samples) report {
	r := report{Setting: fmt.Sprintf("%s, median of %d, %s on %s/%s with %d cores",
		describe(o.main), o.rounds, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())}
	if o.listMode != (job.ListMode{}) {
		r.Setting += fmt.Sprintf(", kubestow listing with %+v", o.listMode)
	}
	if o.cpuProfile != "" || o.memProfile != "" {
		r.Setting += ", distorted by profiling"
	}
	for _, row := range rows {
		peer, ours := samples.cell(row.peer), samples.cell(row.ours)
		if len(ours.Rounds) > 0 && (len(peer.Rounds) > 0 || row.peer == reading{}) {
			r.Rows = append(r.Rows, result{row.group, row.label, row.ours.figure, peer, ours, row.bar})
		}
	}
	return r
}

func (s samples) cell(r reading) cell {
	c := cell{Subject: r.subject}
	for _, figures := range s[r.trial] {
		if value, ok := figures[r.figure]; ok {
			if r.perObject {
				value /= float64(r.dataset.Count)
			}
			c.Rounds = append(c.Rounds, value)
		}
	}
	return c
}

func (c cell) median() float64 {
	sorted := slices.Sorted(slices.Values(c.Rounds))
	if len(sorted) == 0 {
		return 0
	}
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func (r report) save(path string) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(encoded, '\n'), 0o644)
}

func readReport(path string, only *regexp.Regexp) (r report, err error) {
	encoded, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(encoded, &r); err != nil {
		return report{}, fmt.Errorf("%s: %w", path, err)
	}
	r.Rows = slices.DeleteFunc(r.Rows, func(row result) bool { return !only.MatchString(row.Group + ": " + row.Label) })
	if len(r.Rows) == 0 {
		return r, fmt.Errorf("no row of %s matches %q", path, only)
	}
	return r, nil
}

// markdown returns the table, padded to read well in a terminal too.
func (r report) markdown() string {
	lines := [][]string{{"Figure", "Peer", "Ours", "Ratio", "Bar", "Result"}}
	for i, row := range r.Rows {
		if i == 0 || row.Group != r.Rows[i-1].Group {
			lines = append(lines, []string{"**" + row.Group + "**", "", "", "", "", ""})
		}
		lines = append(lines, []string{row.Label, row.format(row.Peer), row.format(row.Ours), row.ratio(), row.barText(), row.verdict()})
	}
	widths, rule := make([]int, len(lines[0])), make([]string, len(lines[0]))
	for column := range widths {
		for _, line := range lines {
			widths[column] = max(widths[column], len([]rune(line[column])))
		}
		rule[column] = strings.Repeat("-", widths[column])
	}
	text := new(strings.Builder)
	fmt.Fprintf(text, "%s.\n\n", r.Setting)
	for _, line := range slices.Insert(lines, 1, rule) {
		for column, content := range line {
			fmt.Fprintf(text, "| %-*s ", widths[column], content)
		}
		text.WriteString("|\n")
	}
	return text.String()
}

func (r result) format(c cell) string {
	if len(c.Rounds) == 0 {
		return ""
	}
	return formatFigure(r.Of, c.median())
}

func formatFigure(figure job.Figure, value float64) string {
	switch figure {
	case job.Memory, job.PeakRSS, job.RelistPeak, job.MemoryAfter, job.Received:
		return printable.Bytes(value)
	case job.CoreShare:
		return printable.Number(100*value) + "%"
	default:
		return printable.Seconds(value)
	}
}

// gain is the peer's figure over ours, if both are positive.
func (r result) gain() (_ float64, ok bool) {
	peer, ours := r.Peer.median(), r.Ours.median()
	return peer / ours, peer > 0 && ours > 0
}

// ratio reads in the direction of the bar.
func (r result) ratio() string {
	switch gain, ok := r.gain(); {
	case !ok:
		return ""
	case gain < 1 || r.Bar.Rule == atMostTimes:
		return printable.Number(1/gain) + "× as much"
	default:
		return printable.Number(gain) + "× less"
	}
}

func (r result) barText() string {
	text := map[rule]string{
		timesLess:   fmt.Sprintf("%g× less", r.Bar.Value),
		atMostTimes: fmt.Sprintf("at most %g×", r.Bar.Value),
		ceiling:     "at most " + formatFigure(r.Of, r.Bar.Value),
	}[r.Bar.Rule]
	if r.Bar.Aim {
		return "aim: " + text
	}
	return text
}

func (r result) verdict() string {
	switch {
	case r.Bar.Rule == "":
		return ""
	case r.Bar.isMet(r.Peer.median(), r.Ours.median()):
		return "met"
	case r.Bar.Aim:
		return "missed"
	default:
		return "**missed**"
	}
}
