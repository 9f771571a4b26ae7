package main

import (
	"fmt"
	"slices"

	"github.com/kubestow/kubestow/e2e/bench/job"
)

// A trial is a job that is run once in each round. Rows share equal trials.
type trial struct {
	scenario job.Scenario
	subject  job.Subject
	listMode job.ListMode
	dataset  job.Dataset
}

// A reading is one figure of a trial. The zero reading is an empty cell.
type reading struct {
	trial
	figure    job.Figure
	perObject bool
}

func (t trial) read(figure job.Figure) reading { return reading{trial: t, figure: figure} }

// A row compares two readings.
type row struct {
	group, label string
	peer, ours   reading
	bar          bar
}

// A pair is two trials that differ in what is compared.
type pair struct{ peer, ours trial }

func (p pair) row(label string, figure job.Figure, bar bar) row {
	return row{label: label, peer: p.peer.read(figure), ours: p.ours.read(figure), bar: bar}
}

func group(name string, rows ...row) []row {
	for i := range rows {
		rows[i].group = name
	}
	return rows
}

// A bar is what a row should reach. The zero bar asks for nothing.
type bar struct {
	Rule  rule    `json:"rule,omitempty"`
	Value float64 `json:"value,omitempty"`
	Aim   bool    `json:"aim,omitempty"` // A hope, and not a requirement.
}

type rule string

const (
	timesLess   rule = "times less"    // The peer's figure over ours is at least the value.
	atMostTimes rule = "at most times" // Ours over the peer's is at most the value.
	ceiling     rule = "ceiling"       // Ours is at most the value.
)

func less(times float64) bar   { return bar{Rule: timesLess, Value: times} }
func atMost(times float64) bar { return bar{Rule: atMostTimes, Value: times} }
func below(value float64) bar  { return bar{Rule: ceiling, Value: value} }

func (b bar) aim() bar {
	b.Aim = true
	return b
}

func (b bar) isMet(peer, ours float64) bool {
	switch b.Rule {
	case timesLess:
		return peer >= b.Value*ours
	case atMostTimes:
		return ours <= b.Value*peer
	default:
		return ours <= b.Value
	}
}

// chooseRows returns the rows that were asked for, and that the objects allow.
func chooseRows(o options) ([]row, error) {
	needsPods := func(r reading) bool {
		isMain := r.dataset.Kind == o.main.Kind
		return isMain && o.resource != "pods" && (r.scenario != job.Sync || r.subject == job.ClientGoFieldsString)
	}
	rows := slices.DeleteFunc(allRows(o), func(r row) bool {
		return !o.only.MatchString(r.group+": "+r.label) || needsPods(r.ours) || needsPods(r.peer)
	})
	if len(rows) == 0 {
		return nil, fmt.Errorf("no row matches %q", o.only)
	}
	return rows, nil
}
