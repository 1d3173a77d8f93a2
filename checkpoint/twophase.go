package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
)

// Arrays and lists move in two phases, as in MPI-IO. A file is cut into chunks, and each of some ranks, the
// aggregators, takes a consecutive share of them. In a round each aggregator reads or writes one chunk, and
// an Alltoallv moves the pieces between the chunks and the ranks that own them.
const (
	// chunkSize keeps a round in the processor's cache. It is a multiple of every page size, since
	// two hosts that write to one page over NFS can undo each other's work.
	chunkSize = 1 << 20

	// mostAggregators bounds a rank's buffer, which in the worst round holds a chunk for each.
	mostAggregators = 64
)

// A spread is an array that is cut into one box a rank.
type spread struct {
	shape []int
	boxes []box

	memory  []byte // from the first element of this rank's box on
	strides []int  // of memory, in elements
}

func (s *spread) count() int { return box{make([]int, len(s.shape)), s.shape}.count() }

// A transfer is one rank's part in moving a spread to or from its file.
type transfer struct {
	header              []byte
	length              int // of the file
	aggregators, rounds int

	self     int
	inFile   []region // every rank's box
	inMemory region
	memory   segment

	// The current round's chunk, and its pieces by the ranks that own them.
	chunk  segment
	theirs pieces

	own pieces // of this rank's box, by aggregator

	crc uint32 // this rank's share of the file's
}

// pieces are packed parts of boxes, one for each rank.
type pieces struct {
	parts  [][]byte
	from   []int // where each begins within its box
	buffer []byte
}

func (s *spread) transfer(self int, of element) *transfer {
	ranks := len(s.boxes)
	t := &transfer{
		header: of.header(s.shape), aggregators: min(ranks, mostAggregators), self: self,
		inMemory: newRegion(0, s.boxes[self], s.strides, of.Size), memory: segment{bytes: s.memory},
		theirs: pieces{parts: make([][]byte, ranks), from: make([]int, ranks)},
		own:    pieces{parts: make([][]byte, ranks), from: make([]int, ranks)},
	}
	t.length = len(t.header) + s.count()*of.Size
	t.rounds = (t.length-1)/chunkSize/t.aggregators + 1

	strides := make([]int, len(s.shape))
	for dim, stride := len(s.shape)-1, 1; dim >= 0; dim-- {
		strides[dim] = stride
		stride *= s.shape[dim]
	}
	for _, b := range s.boxes {
		start := len(t.header)
		for dim, lo := range b.lo {
			start += lo * strides[dim] * of.Size
		}
		t.inFile = append(t.inFile, newRegion(start, b, strides, of.Size))
	}
	return t
}

// chunkOf returns the bytes of the file that a rank reads or writes in a round.
func (t *transfer) chunkOf(rank, round int) (lo, hi int) {
	// The aggregators are spaced evenly among the ranks, and so among the hosts.
	ranks, chunks := len(t.inFile), (t.length-1)/chunkSize+1
	first := collective.ShareStart(chunks, collective.ShareStart(t.aggregators, rank, ranks), t.aggregators)
	end := collective.ShareStart(chunks, collective.ShareStart(t.aggregators, rank+1, ranks), t.aggregators)
	if first+round >= end {
		return 0, 0
	}
	lo = (first + round) * chunkSize
	return lo, min(lo+chunkSize, t.length)
}

// begin sizes the chunk and the pieces for a round.
func (t *transfer) begin(round int) {
	lo, hi := t.chunkOf(t.self, round)
	t.chunk = segment{lo, resize(t.chunk.bytes, hi-lo)}
	t.theirs.lay(func(owner int) (from, to int) { return t.inFile[owner].before(lo), t.inFile[owner].before(hi) })
	t.own.lay(func(aggregator int) (from, to int) {
		lo, hi := t.chunkOf(aggregator, round)
		return t.inFile[t.self].before(lo), t.inFile[t.self].before(hi)
	})
}

func (p *pieces) lay(span func(rank int) (from, to int)) {
	total := 0
	for rank := range p.parts {
		from, to := span(rank)
		total += to - from
	}
	p.buffer = resize(p.buffer, total)
	rest := p.buffer
	for rank := range p.parts {
		from, to := span(rank)
		p.from[rank], p.parts[rank], rest = from, rest[:to-from], rest[to-from:]
	}
}

func resize(b []byte, n int) []byte { return slices.Grow(b[:0], n)[:n] }

// headerPart returns what of the header belongs in the chunk.
func (t *transfer) headerPart() []byte {
	return collective.Segment(t.header, t.chunk.offset, len(t.chunk.bytes))
}

func (t *transfer) sumChunk() {
	t.crc ^= crcShare(crc32.ChecksumIEEE(t.chunk.bytes), t.length-t.chunk.offset-len(t.chunk.bytes))
}

// checksum returns that of the file, after the last round.
func (t *transfer) checksum(ctx context.Context, g *group) (uint32, error) {
	crc, err := g.allreduce(ctx, int(t.crc), elem.Xor)
	return uint32(crc), err
}

func (t *transfer) aggregates() bool {
	lo, hi := t.chunkOf(t.self, 0)
	return lo < hi
}

// write fills and syncs an empty file, and notes its length and checksum in e.
func (s *spread) write(ctx context.Context, g *group, d disk, path string, e *entry) error {
	defer g.hold(s.memory).Release()
	t := s.transfer(g.rank, e.Element)
	var f file
	var failure error
	if t.aggregates() {
		f, failure = d.OpenFile(path, os.O_WRONLY)
	}
	err := t.writeRounds(ctx, g, f, failure)
	if f != nil {
		failure = finish(f, err)
	}
	if err != nil {
		return err
	}
	if err := g.share(ctx, failure); err != nil {
		return err
	}
	e.Bytes = t.length
	e.CRC32, err = t.checksum(ctx, g)
	return err
}

func (t *transfer) writeRounds(ctx context.Context, g *group, f file, failure error) error {
	for round := 0; ; round++ {
		if err := g.share(ctx, failure); err != nil || round == t.rounds {
			return err
		}
		t.begin(round)
		for aggregator, piece := range t.own.parts {
			t.inMemory.pack(piece, t.own.from[aggregator], t.memory)
		}
		if err := g.alltoallv(ctx, t.theirs.parts, t.own.parts); err != nil {
			return err
		}
		if len(t.chunk.bytes) == 0 {
			continue
		}
		copy(t.chunk.bytes, t.headerPart())
		for owner, piece := range t.theirs.parts {
			t.inFile[owner].unpack(piece, t.theirs.from[owner], t.chunk)
		}
		t.sumChunk()
		_, failure = f.WriteAt(t.chunk.bytes, int64(t.chunk.offset))
	}
}

// read fills the boxes from a file, and checks it against its entry.
func (s *spread) read(ctx context.Context, g *group, path string, e entry) error {
	defer g.hold(s.memory).Release()
	t := s.transfer(g.rank, e.Element)
	var f *os.File
	var failure error
	if t.aggregates() {
		f, failure = os.Open(path)
		defer func() { _ = f.Close() }() // Nothing was written.
	}
	for round := range t.rounds {
		t.begin(round)
		if failure == nil && len(t.chunk.bytes) > 0 {
			failure = t.readChunk(f)
		}
		if err := g.share(ctx, failure); err != nil {
			return err
		}
		for owner, piece := range t.theirs.parts {
			t.inFile[owner].pack(piece, t.theirs.from[owner], t.chunk)
		}
		if err := g.alltoallv(ctx, t.own.parts, t.theirs.parts); err != nil {
			return err
		}
		for aggregator, piece := range t.own.parts {
			t.inMemory.unpack(piece, t.own.from[aggregator], t.memory)
		}
	}
	crc, err := t.checksum(ctx, g)
	if err != nil {
		return err
	}
	return g.share(ctx, e.checkSum(path, crc))
}

func (t *transfer) readChunk(f *os.File) error {
	_, err := f.ReadAt(t.chunk.bytes, int64(t.chunk.offset))
	switch {
	case err == io.EOF:
		return fmt.Errorf("%s was cut short while it was being read", f.Name())
	case err != nil:
		return err
	case !bytes.HasPrefix(t.chunk.bytes, t.headerPart()):
		return fmt.Errorf("%s is damaged: its header is not that of the type and shape in %s", f.Name(), manifestName)
	}
	t.sumChunk()
	return nil
}
