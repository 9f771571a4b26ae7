//go:build unix && !linux

package usage

import "runtime"

func peakRSS() (int64, error) {
	peak := int64(rusage().Maxrss)
	if runtime.GOOS != "darwin" {
		peak <<= 10 // The others count kibibytes.
	}
	return peak, nil
}

func resetPeakRSS() {}
