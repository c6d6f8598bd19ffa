//go:build unix

package rig

import (
	"slices"
	"syscall"
	"testing"
	"time"
)

// TimeEach calls do for 0 to n-1, and reports in milliseconds the median, and the whole process's CPU time for each.
func TimeEach(b *testing.B, what string, n int, do func(int)) {
	times, cpu := make([]time.Duration, n), CPUTime(b)
	for i := range times {
		began := time.Now()
		do(i)
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[n/2].Seconds()*1e3, "ms/"+what)
	b.ReportMetric((CPUTime(b)-cpu).Seconds()*1e3/float64(n), "cpu-ms/"+what)
}

// CPUTime is what this process has used so far.
func CPUTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	Must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
