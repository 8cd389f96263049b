package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

// usage returns the CPU time of this process and its peak resident size in MiB.
func usage() (time.Duration, float64, error) {
	var used syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &used); err != nil {
		return 0, 0, err
	}
	// Rusage has a peak too, but that one includes the size of the process that started this one.
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(peak, &kib); err != nil {
		return 0, 0, fmt.Errorf("cannot read the peak resident size: %w", err)
	}
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), kib / 1024, nil
}
