package demo

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// lineWidth covers the longest line, so that redrawing needs no escape codes.
const lineWidth = 52

// progress keeps one line of a terminal up to date, and leaves one behind for
// each finished step.
type progress struct {
	out     io.Writer
	stopped chan struct{}
	drawing sync.WaitGroup

	mu      sync.Mutex
	step    string // Empty between steps.
	started time.Time
	share   float64 // Zero where it is not known.
}

func startProgress(out io.Writer) *progress {
	p := &progress{out: out, stopped: make(chan struct{})}
	p.drawing.Go(func() {
		frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		ticker := time.NewTicker(100 * time.Millisecond)
		defer ticker.Stop()
		for i := 0; ; i++ {
			select {
			case <-ticker.C:
				p.spin(frames[i%len(frames)])
			case <-p.stopped:
				return
			}
		}
	})
	fmt.Fprintln(out)
	return p
}

func (p *progress) spin(frame rune) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.step == "" {
		return
	}
	detail := ""
	if p.share > 0 {
		detail = fmt.Sprintf("%.0f%%", 100*min(1, p.share))
	}
	p.draw(frame, detail)
}

func (p *progress) draw(mark rune, detail string) {
	fmt.Fprintf(p.out, "\r%-*s", lineWidth, fmt.Sprintf("  %c %-32s %7s", mark, p.step, detail))
}

// begin ends the present step and starts another.
func (p *progress) begin(step string) {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.step, p.started, p.share = step, time.Now(), 0
}

func (p *progress) advance(share float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.share = share
}

func (p *progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.step != "" {
		p.draw('✓', fmt.Sprintf("%.1f s", time.Since(p.started).Seconds()))
		fmt.Fprintln(p.out)
		p.step = ""
	}
}

// stop wipes the line of a step that did not finish.
func (p *progress) stop() {
	close(p.stopped)
	p.drawing.Wait()
	fmt.Fprintf(p.out, "\r%s\r", strings.Repeat(" ", lineWidth+len("^C")))
}
