package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/kubestow/kubestow/internal/printable"
)

// The chart's layout, in pixels.
const (
	chartWidth, margin  = 1100, 24
	plotLeft, plotRight = 470, 880
	plotTop, rowHeight  = 104, 22
)

const (
	ink, faint, grid = "#1f2328", "#656d76", "#d8dee4"
	better, worse    = "#1a7f64", "#c4432b"
)

// chart draws each row's ratio as a bar on a logarithmic axis, with a tick at
// what the row should reach.
func (r report) chart() string {
	rows := slices.DeleteFunc(slices.Clone(r.Rows), func(row result) bool { _, ok := row.gain(); return !ok })
	c := canvas{least: 0.5, most: 2}
	for _, row := range rows {
		gain, _ := row.gain()
		wanted, _ := row.wantedGain()
		c.least, c.most = min(c.least, gain, wanted), max(c.most, gain, wanted)
	}

	var body strings.Builder
	y := plotTop
	for i, row := range rows {
		if i == 0 || row.Group != rows[i-1].Group {
			y += rowHeight / 3
			body.WriteString(text(margin, y+15, "start", ink, `font-weight="bold"`, row.Group))
			y += rowHeight
		}
		body.WriteString(c.row(row, y))
		y += rowHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="Helvetica, Arial, sans-serif" font-size="12">`+"\n",
		chartWidth, y+margin) +
		rect(0, 0, chartWidth, y+margin, "#ffffff") +
		text(margin, 34, "start", ink, `font-size="18" font-weight="bold"`, "kubestow beside its peers") +
		text(margin, 56, "start", faint, "", r.Setting+". A black tick marks the bar or aim.") +
		text(c.x(1)-8, plotTop-24, "end", worse, "", "times more") +
		text(c.x(1)+8, plotTop-24, "start", better, "", "times less") +
		text(chartWidth-margin-80, plotTop-6, "end", faint, "", "peer") +
		text(chartWidth-margin, plotTop-6, "end", faint, "", "ours") +
		c.axis(y) + body.String() + "</svg>\n"
}

// wantedGain is the gain at which the row's bar is met, or 1 if that is no ratio.
func (r result) wantedGain() (_ float64, ok bool) {
	switch r.Bar.Rule {
	case timesLess:
		return r.Bar.Value, true
	case atMostTimes:
		return 1 / r.Bar.Value, true
	default:
		return 1, false
	}
}

// A canvas has the range of gains that the plot spans.
type canvas struct{ least, most float64 }

func (c canvas) x(gain float64) int {
	return plotLeft + int(math.Round((plotRight-plotLeft)*math.Log(gain/c.least)/math.Log(c.most/c.least)))
}

func (c canvas) axis(bottom int) string {
	var svg strings.Builder
	for _, times := range []float64{1, 3, 10, 30, 100, 300, 1000} {
		for _, gain := range slices.Compact([]float64{times, 1 / times}) {
			if c.least <= gain && gain <= c.most {
				svg.WriteString(rect(c.x(gain), plotTop, 1, bottom-plotTop, grid))
				svg.WriteString(text(c.x(gain), plotTop-6, "middle", faint, "", fmt.Sprintf("%g×", times)))
			}
		}
	}
	return svg.String()
}

func (c canvas) row(row result, y int) string {
	gain, _ := row.gain()
	wanted, hasTick := row.wantedGain()
	left, right, color, times := c.x(1), c.x(gain), better, gain
	if gain < 1 {
		left, right, color, times = right, left, worse, 1/gain
	}
	svg := text(margin+12, y+15, "start", ink, "", row.Label) +
		rect(left, y+5, max(1, right-left), rowHeight-9, color) +
		text(max(right, c.x(wanted))+7, y+15, "start", color, "", printable.Number(times)+"×") +
		text(chartWidth-margin-80, y+15, "end", faint, "", row.format(row.Peer)) +
		text(chartWidth-margin, y+15, "end", ink, "", row.format(row.Ours))
	if hasTick {
		svg += rect(c.x(wanted)-1, y+2, 2, rowHeight-3, ink)
	}
	return svg
}

func rect(x, y, width, height int, color string) string {
	return fmt.Sprintf(`<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, color)
}

func text(x, y int, anchor, color, attributes, content string) string {
	return fmt.Sprintf(`<text x="%d" y="%d" text-anchor="%s" fill="%s" %s>%s</text>`+"\n", x, y, anchor, color, attributes, html.EscapeString(content))
}
