package vec

// Stream is copy with non-temporal stores, for a destination too large to be
// worth caching. The slices must not overlap. The stores are ordered before any
// that the caller makes afterwards.
func Stream(dst, src []byte) { best.stream(dst, src) }

func (v *variant) stream(dst, src []byte) {
	n := min(len(dst), len(src))
	if v.kernels == nil || n < 2*lineBytes {
		copy(dst, src)
		return
	}
	// Only whole lines bypass the cache without being read first.
	at := copy(dst[:toLine(dst)], src)
	for n-at >= lineBytes {
		end := at + min(n-at, callBytes/2)&^(lineBytes-1)
		streamPreemptibly(dst[at:end], src[at:end])
		at = end
	}
	copy(dst[at:], src[at:])
}

//go:noinline
func streamPreemptibly(dst, src []byte) { streamLines(dst, src) }
