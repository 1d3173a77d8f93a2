// Package proc starts processes, and sees to it that none outlives its job.
package proc
