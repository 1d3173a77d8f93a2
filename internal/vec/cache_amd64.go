package vec

// Own starts to fetch the cache lines of b, which must not be empty, for writing.
//
//go:noescape
func Own(b []byte)

//go:noescape
func copyString(dst, src *byte, n int)
