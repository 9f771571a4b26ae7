package usage

import (
	"fmt"
	"os"
	"strings"
)

// peakRSS avoids getrusage, whose figure cannot be reset and starts at the parent's.
func peakRSS() (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(value, &kibibytes); err != nil {
		return 0, fmt.Errorf("no VmHWM in /proc/self/status: %w", err)
	}
	return kibibytes << 10, nil
}

func resetPeakRSS() {
	// Some sandboxes refuse. The peak so far is then the baseline, as on other systems.
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}
