package stowdebug

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/kubestow/kubestow/health"
)

// The sizes of the drawing, in pixels.
const boxWidth, boxHeight, columnGap, rowGap, maxLabel = 220, 46, 60, 14, 28

// A graph is the derived collections and what they read.
type graph struct {
	Nodes []*node `json:"nodes"`
	// Output is set if the request names one.
	Output *output `json:"output,omitempty"`

	Arrows        []string `json:"-"` // SVG paths.
	Width, Height int      `json:"-"`
}

type node struct {
	Name           string       `json:"name"`
	State          health.State `json:"state"`
	Objects        int          `json:"objects"`
	Errors         int          `json:"errors"`
	Derived        bool         `json:"derived"`
	Inputs         []string     `json:"inputs,omitempty"`
	Recomputations uint64       `json:"recomputations,omitempty"`

	X, Y int `json:"-"`
}

type output struct {
	Collection   string   `json:"collection"`
	Key          string   `json:"key"`
	Dependencies []string `json:"dependencies"`
}

// newGraph returns nil where nothing is derived.
func newGraph(watches []health.Watch, query url.Values) *graph {
	if !slices.ContainsFunc(watches, func(w health.Watch) bool { return w.Derived != nil }) {
		return nil
	}
	g, watched := new(graph), map[string]*node{}
	for i := range watches {
		w := &watches[i]
		n := watched[w.ID()]
		if n == nil || w.Derived != nil { // Several watches of one resource share a box.
			n = &node{Name: w.ID(), State: health.Current}
			g.Nodes = append(g.Nodes, n)
		}
		if n.Objects, n.Errors = n.Objects+w.Objects, n.Errors+w.UnreadableCount; w.State != health.Current {
			n.State = w.State
		}
		if w.Derived == nil {
			watched[n.Name] = n
			continue
		}
		n.Derived, n.Inputs, n.Recomputations = true, w.Derived.Inputs, w.Derived.Recomputations
		if key := query.Get("key"); query.Get("collection") == n.Name {
			namespace, name, found := strings.Cut(key, "/")
			if !found {
				namespace, name = "", key
			}
			g.Output = &output{n.Name, key, w.Derived.DependenciesOf(namespace, name)}
		}
	}
	g.draw()
	return g
}

// inputOf returns the node that the one at i reads by a name. A collection may be named after
// a resource, and is then the one that is meant by those added after it.
func (g *graph) inputOf(i int, name string) *node {
	var found *node
	for j, n := range g.Nodes {
		if n.Name == name && j != i && (found == nil || j < i) {
			found = n
		}
	}
	return found
}

// draw puts each node to the right of all that it reads.
func (g *graph) draw() {
	var edges [][2]*node
	for i, to := range g.Nodes {
		for _, name := range to.Inputs {
			if from := g.inputOf(i, name); from != nil {
				edges = append(edges, [2]*node{from, to})
			}
		}
	}
	eachInput := func(visit func(from, to *node)) {
		for _, edge := range edges {
			visit(edge[0], edge[1])
		}
	}
	for range g.Nodes { // No path is longer.
		eachInput(func(from, to *node) { to.X = max(to.X, from.X+boxWidth+columnGap) })
	}
	rows := map[int]int{}
	for _, n := range g.Nodes {
		n.Y = rows[n.X] * (boxHeight + rowGap)
		rows[n.X]++
		g.Width, g.Height = max(g.Width, n.X+boxWidth), max(g.Height, n.Y+boxHeight)
	}
	eachInput(func(from, to *node) {
		fromY, toY := from.Y+boxHeight/2, to.Y+boxHeight/2
		path := fmt.Sprintf("M%d %d", from.X+boxWidth, fromY)
		if to.X > from.X+boxWidth+columnGap { // It passes the columns between in the gap below its row.
			gapY := from.Y + boxHeight + rowGap/2
			path, fromY = path+curve(from.X+boxWidth, fromY, gapY)+fmt.Sprintf("H%d", to.X-columnGap), gapY
		}
		g.Arrows = append(g.Arrows, path+curve(to.X-columnGap, fromY, toY)+"m-6 -4l6 4l-6 4")
	})
	g.Height += rowGap
}

// curve crosses the gap between two columns.
func curve(x, fromY, toY int) string {
	return fmt.Sprintf("C%d %d %d %d %d %d", x+columnGap/2, fromY, x+columnGap/2, toY, x+columnGap, toY)
}

// Label is for the template.
func (n *node) Label() string {
	if name := []rune(n.Name); len(name) > maxLabel {
		return string(name[:maxLabel-1]) + "…"
	}
	return n.Name
}
