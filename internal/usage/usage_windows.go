package usage

import (
	"syscall"
	"time"
	"unsafe"
)

// self is the pseudo-handle of the current process.
const self = ^syscall.Handle(0)

// CPU returns the user and system time that the process has used.
func CPU() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	_ = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user) // It fails only on a bad handle.
	return span(kernel) + span(user)
}

func span(t syscall.Filetime) time.Duration {
	return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100 * time.Nanosecond
}

// memoryCounters is PROCESS_MEMORY_COUNTERS.
type memoryCounters struct {
	size, _        uint32
	peakWorkingSet uintptr
	_              [7]uintptr
}

func peakRSS() (int64, error) {
	counters := memoryCounters{size: uint32(unsafe.Sizeof(memoryCounters{}))}
	query := syscall.NewLazyDLL("kernel32.dll").NewProc("K32GetProcessMemoryInfo")
	if ok, _, err := query.Call(uintptr(self), uintptr(unsafe.Pointer(&counters)), uintptr(counters.size)); ok == 0 {
		return 0, err
	}
	return int64(counters.peakWorkingSet), nil
}

func resetPeakRSS() {}
