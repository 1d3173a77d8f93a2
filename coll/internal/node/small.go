package node

import (
	"encoding/binary"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/vec"
)

// In the small algorithm each rank posts all its input with its signature, and takes its result
// from the others' posts. That needs no further step, so it serves wherever posts can travel, and
// not only in shared memory. Blocks that differ in length follow a table of where each ends.

const (
	endSize = 8

	// unfetched is the longest post that needs no prefetch, since the processor has fetched it with its flag.
	unfetched = 64
)

// TableSize returns the length of this rank's table for a call with a Vector.
func TableSize(call *collective.Call, self int) int { return len(call.Outgoing(self)) * endSize }

// PackTable writes it at the start of post, and returns the rest.
func PackTable(post []byte, call *collective.Call, self int) []byte {
	end := 0
	for i, blocks := 0, call.Outgoing(self); i < len(blocks); i++ {
		if !staysHere(call, self, i) {
			end += blocks[i].Len
		}
		binary.LittleEndian.PutUint64(post, uint64(end))
		post = post[endSize:]
	}
	return post
}

// staysHere reports whether only this rank receives its outgoing block number i.
func staysHere(call *collective.Call, self, i int) bool {
	return call.Pattern.Splits() && i == self || call.Pattern.ToRoot() && self == call.Root
}

// Lookup returns the bounds of the block for one of n ranks, in a post that starts with a table.
func Lookup(post []byte, call *collective.Call, to, n int) (lo, hi int) {
	end := func(i int) int { return int(binary.LittleEndian.Uint64(post[i*endSize:])) }
	switch {
	case len(post) == 0 || !call.Receives(to):
		return 0, 0
	case !call.Pattern.Splits():
		return endSize, endSize + end(0)
	case to == 0:
		return n * endSize, n*endSize + end(0)
	}
	return n*endSize + end(to-1), n*endSize + end(to)
}

// SmallSize returns the length of this rank's post for a call with a Vector.
func SmallSize(call *collective.Call, self int) int {
	size := TableSize(call, self)
	for i, blocks := 0, call.Outgoing(self); i < len(blocks); i++ {
		if !staysHere(call, self, i) {
			size += blocks[i].Len
		}
	}
	return size
}

// PackSmall writes it.
func PackSmall(post []byte, call *collective.Call, self int) {
	post = PackTable(post, call, self)
	for i, blocks := 0, call.Outgoing(self); i < len(blocks); i++ {
		if blocks[i].Len > 0 && !staysHere(call, self, i) {
			post = post[copy(post, blocks[i].Bytes()):]
		}
	}
}

// CopySmall takes this rank's blocks from the ranks' posts.
func CopySmall(call *collective.Call, posts [][]byte, self int) {
	n, dst := call.Length, call.Dst.Bytes()
	if len(dst) == 0 {
		return
	}
	at, _ := call.Starts(0, self)
	if call.Pattern.FromRoot() {
		posts, self = posts[call.Root:][:1], self-call.Root
	}
	for from := 0; from < len(posts) && at+n > unfetched; from++ {
		if from != self {
			prefetch(posts[from][at:][:n])
		}
	}
	for from := range posts {
		if from != self {
			vec.Copy(dst[from*n:], posts[from][at:at+n])
		} else {
			deliver(dst[from*n:][:n], call.Src.Bytes()[at:], false)
		}
	}
}

// CopySmallVector is CopySmall for a call with a Vector, out of which it takes the blocks that have
// come. A post may be nil or a bare table. It changes posts.
func CopySmallVector(call *collective.Call, posts [][]byte, self int) {
	dsts := call.Vector.Dst
	for from, post := range posts {
		switch {
		case len(post) == 0 || dsts[from].Len == 0:
			posts[from] = nil
		case from == self:
			posts[from] = call.OutBytes(self)
		default:
			lo, hi := Lookup(post, call, self, len(posts))
			posts[from] = collective.Segment(post, lo, hi-lo)
			prefetch(posts[from])
		}
	}
	for from, block := range posts {
		if len(block) > 0 {
			deliver(dsts[from].Bytes(), block, false)
			dsts[from] = contract.Buffer{}
		}
	}
	posts[self] = nil
}

// ReduceSmall computes this rank's result from the ranks' posts, in their order. It changes posts.
func ReduceSmall(call *collective.Call, posts [][]byte, self int) {
	if !call.Receives(self) {
		return
	}
	if call.Combine == nil || !call.InPlace(self) {
		posts[self] = call.Src.Bytes() // its post may have moved to a reader's cache
	}
	inputs := posts[:call.Inputs(self, len(posts))]
	if call.Pattern == collective.ReduceScatter {
		fetchParts(inputs, call.Offsets[self], call.Dst.Len)
	} else if call.Length > unfetched {
		fetchParts(inputs, 0, call.Length)
	}
	call.Reduce(call.Dst.Bytes(), inputs...)
	posts[self] = nil
}

// fetchParts cuts each post down to n bytes from at on, and prefetches those.
func fetchParts(posts [][]byte, at, n int) {
	for from := range posts {
		posts[from] = posts[from][at:][:n]
		prefetch(posts[from])
	}
}
