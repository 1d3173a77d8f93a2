// Package device gives access to GPUs: their memory, streams and kernels.
package device
