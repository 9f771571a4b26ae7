package usage

import (
	"bytes"
	"runtime"
	"testing"
)

func TestMeter(t *testing.T) {
	const size = 64 << 20
	meter, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	held := bytes.Repeat([]byte{1}, size)
	if heap := meter.Heap(); heap < size*99/100 || heap > size*101/100 {
		t.Errorf("holding %d bytes grew the heap by %d", size, heap)
	}
	runtime.KeepAlive(held)

	if heap := meter.Heap(); heap > size/100 {
		t.Errorf("%d bytes of garbage were counted as live", heap)
	}
	// The race detector's shadow memory is resident too.
	if peak, err := meter.PeakRSS(); err != nil || peak < size/2 || peak > 16*size {
		t.Errorf("a peak of %d bytes was measured as %d (%v)", size, peak, err)
	}
	if cpu := meter.CPU(); cpu <= 0 || cpu > CPU() {
		t.Errorf("the work took %v of the process's %v", cpu, CPU())
	}
}
