// Package subject is what the measured programs have in common: they print each change
// to their table, and measure themselves when the driver asks.
package subject

import (
	"bufio"
	"context"
	"encoding/json"
	"log"
	"os"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow/internal/usage"
)

// A Route is that of examples/routes. The peers do not import it, and so link no kubestow.
type Route struct {
	Host        string   `json:"host"`
	Addresses   []string `json:"addresses"`
	Certificate string   `json:"certificate,omitempty"`
}

// The annotations of examples/routes.
const (
	HostAnnotation   = "routes.example.com/host"
	SecretAnnotation = "routes.example.com/tls-secret"
)

// A Line is one thing that a program prints: a change, or else a report.
type Line struct {
	Service string
	Route   *Route  // Nil if the Service has lost its own.
	Report  *Report `json:",omitempty"`
}

// A Report is in bytes and seconds. CPU is that since the last report.
type Report struct {
	PeakRSS, LiveHeap, CPU float64
	Recomputations         float64 // Of routes, since the start.
}

// A Program starts to keep the table, and calls publish with each change. It returns
// a count of the routes that it has computed.
type Program func(ctx context.Context, config *rest.Config, publish func(service string, route *Route)) (recomputations func() uint64, _ error)

// Main runs a program on the server whose address is the first argument. It prints a
// report for each line of its input, and exits when that ends.
func Main(program Program) {
	if len(os.Args) != 2 {
		log.Fatal("this program is for the benchmark's own use")
	}
	var mu sync.Mutex
	out := json.NewEncoder(os.Stdout)
	write := func(line Line) {
		mu.Lock()
		defer mu.Unlock()
		if err := out.Encode(line); err != nil {
			log.Fatal(err)
		}
	}
	recomputations, err := program(context.Background(), &rest.Config{Host: os.Args[1]}, func(service string, route *Route) {
		write(Line{Service: service, Route: route})
	})
	if err != nil {
		log.Fatal(err)
	}
	var since float64
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); since = usage.CPU().Seconds() {
		report := Report{CPU: usage.CPU().Seconds() - since, PeakRSS: float64(usage.ReadMemory().PeakRSS)}
		report.LiveHeap, report.Recomputations = float64(usage.LiveHeap()), float64(recomputations())
		write(Line{Report: &report})
	}
}
