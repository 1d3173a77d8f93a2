//go:build !amd64 || race

package vec

// Copy is copy for slices that do not overlap, where one may be in another core's cache.
func Copy(dst, src []byte) { copy(dst, src) }

// Take is Copy from lines that the caller will write next, and that no other core reads.
func Take(dst, src []byte) { copy(dst, src) }
