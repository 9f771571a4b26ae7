//go:build unix

package usage

import (
	"syscall"
	"time"
)

// CPU returns the user and system time that the process has used.
func CPU() time.Duration {
	used := rusage()
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func rusage() (used syscall.Rusage) {
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // It fails only on a bad argument.
	return used
}
