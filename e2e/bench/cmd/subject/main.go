// Command subject runs one job of the benchmark. The driver builds and starts it.
package main

import (
	"github.com/kubestow/kubestow/e2e/bench/scenario"
	"github.com/kubestow/kubestow/e2e/bench/subjects"
)

func main() { scenario.Main(subjects.All()) }
