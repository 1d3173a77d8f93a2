//go:build !amd64

package vec

// Own would start to fetch the cache lines of b for writing.
func Own([]byte) {}

// Fetch would start to fetch them for reading.
func Fetch([]byte) {}

// Demote would start to push them out to the cache that all cores share.
func Demote([]byte) {}

func fencePast() {}
