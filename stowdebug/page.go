package stowdebug

import (
	"fmt"
	"html/template"
	"time"

	"github.com/kubestow/kubestow/internal/printable"
)

func pageFunctions() template.FuncMap {
	return template.FuncMap{
		"bytes": formatBytes,
		"count": formatCount,
		"ago":   func(seconds float64) time.Duration { return time.Duration(seconds) * time.Second },
		"share": func(part, whole int64) string { return fmt.Sprintf("%.2f", 100*float64(part)/float64(max(whole, 1))) },
		"plot":  newPlot,
		"first": func(n int, sources []source) []source { return sources[:min(n, len(sources))] },
	}
}

func formatBytes(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprint(bytes, " B")
	}
	return printable.Bytes(float64(bytes))
}

func formatCount(count int) string { return printable.Count(count) }

// A plot is a bar chart of events, in a box of len(Bars) by plotHeight.
type plot struct {
	Bars []bar
	Peak int
}

type bar struct {
	activity
	X, Y, Height float64
}

const plotHeight = 10

func newPlot(recent []activity) plot {
	var p plot
	for _, a := range recent {
		p.Peak = max(p.Peak, a.Events)
	}
	for i, a := range recent {
		height := 0.0
		if a.Events > 0 {
			height = max(0.4, plotHeight*float64(a.Events)/float64(p.Peak))
		}
		p.Bars = append(p.Bars, bar{a, float64(i), plotHeight - height, height})
	}
	return p
}
