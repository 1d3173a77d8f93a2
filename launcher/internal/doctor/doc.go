// Package doctor says what this host offers a job, and what to do about each lack. What can
// be tried is tried, in child processes. It loads no library itself: see cmd/gorun-probe.
package doctor
