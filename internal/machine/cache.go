package machine

// demotes is set on Intel's servers from Sapphire Rapids on. Its processors with two kinds of core are left
// out, since the ranks of a host must get the same answers on whichever core they ask.
var demotes = func() bool {
	const features, cldemote, hybrid = 7, 1 << 25, 1 << 15
	if kind != Intel {
		return false
	}
	if leaves, _, _, _ := cpuid(0, 0); leaves < features {
		return false
	}
	_, _, c, d := cpuid(features, 0)
	return c&cldemote != 0 && d&hybrid == 0
}()

// Demotes reports whether a core can push a line out to the cache that all share.
func Demotes() bool { return demotes }

// LastCache returns the bytes of that cache where the processor Demotes, and otherwise 0. A virtual
// machine is told of the whole, whoever else uses it.
func LastCache() int {
	const caches, fourth = 4, 3 // two of the first level come first
	if !demotes {
		return 0
	}
	return thirdLevel(cpuid(caches, fourth))
}

// thirdLevel returns the size of the cache that CPUID has described, or 0 if it is of another level.
func thirdLevel(a, b, c, _ uint32) int {
	if a>>5&7 != 3 {
		return 0
	}
	ways, partitions, line, sets := int(b>>22)+1, int(b>>12&0x3ff)+1, int(b&0xfff)+1, int(c)+1
	return ways * partitions * line * sets
}
