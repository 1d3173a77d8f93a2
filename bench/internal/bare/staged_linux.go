package bare

import "github.com/gorun/gorun/internal/vec"

// streamed sends the root's buffer to the other of two ranks, while that one reads.
func (j *Job) streamed(f *flow, answer bool) error {
	if j.rank == f.root {
		j.put(j.src[:f.unit])
	} else {
		j.take(j.dst[:f.unit], answer)
	}
	return nil
}

// pieces returns the lengths worth trying for what passes of each unit in one step.
func (j *Job) pieces(f *flow) []int {
	const step, leastShare = 256 << 10, 32 << 10
	most := step
	if f.split {
		most = max(step/j.size&^63, min(scratchSize/j.size&^63, leastShare))
	}
	long, short := min(most, f.unit), 0
	switch {
	case f.fromRoot, f.toRoot && !f.split:
		short = max(f.unit/8&^63, slotSize)
	case f.split && j.crowded:
		short = step / j.size &^ 63
	}
	if short > 0 && short < long {
		return []int{short, long}
	}
	return []int{long}
}

// span returns how much of its shared memory a rank uses in a step.
func (j *Job) span(f *flow, piece int) int {
	if f.split {
		return piece * j.size
	}
	return piece
}

// laps returns the lengths of scratch that it is worth moving the steps through. A line is
// written sooner once its readers have forgotten it, but a short lap stays in the writer's cache.
func (j *Job) laps(span int) []int {
	const longFrom = 16 << 10 // shorter steps would not get round in time to warm up
	switch {
	case span <= noteSize:
		return []int{span}
	case 3*span >= scratchSize/2:
		return []int{span, scratchSize}
	case span < longFrom:
		return []int{3 * span, 64 * span}
	}
	return []int{3 * span, scratchSize}
}

// staged passes the data through shared memory: each rank writes a piece, all meet, and each
// reads what it needs. Sums that spread travel with the next piece.
func (j *Job) staged(f *flow, piece, lap int) error {
	span, stride, inNote := j.span(f, piece), 0, 0
	if f.split {
		stride = piece
	}
	if span <= noteSize && piece == f.unit {
		inNote = span
	}
	place := func(rank int, step uint64) []byte {
		if inNote > 0 {
			return j.seats[rank].notes[step%notes].data(inNote)
		}
		return j.seats[rank].scratch[step%2][j.cursors[step%2]:]
	}
	advance := func(step uint64, by int) {
		if j.cursors[step%2] += by; j.cursors[step%2]+span > lap {
			j.cursors[step%2] = 0
		}
	}
	advance(0, 0)
	advance(1, 0)
	end := f.unit
	if f.spreads {
		end += piece
	}
	for lo := 0; lo < end; lo += piece {
		n, own := max(min(piece, f.unit-lo), 0), place(j.rank, j.step+1)
		switch {
		case n == 0 || !f.sends(j.rank) || f.toRoot && !f.split && j.rank == f.root:
		case !f.split:
			vec.Copy(own, j.src[lo:][:n])
		case piece == f.unit:
			vec.Copy(own, j.src[:j.rank*n])
			vec.Copy(own[(j.rank+1)*n:], j.src[(j.rank+1)*n:span])
		default:
			for to := range j.size {
				if to != j.rank {
					vec.Copy(own[to*stride:], j.src[f.srcAt(to)+lo:][:n])
				}
			}
		}
		j.meet(inNote)
		if n > 0 && (f.spreads || f.receives(j.rank)) {
			for from := range j.size {
				if !f.sends(from) {
					continue
				}
				part := j.src[f.srcAt(j.rank)+lo:][:n]
				if from != j.rank {
					part = place(from, j.step)[j.rank*stride:][:n]
				}
				if f.folds {
					j.srcs = append(j.srcs, part)
				} else {
					f.deliver(j.dst[f.dstAt(from)+lo:], part)
				}
			}
			if f.folds {
				j.keep(f, lo, place(j.rank, j.step+1)[j.rank*stride:][:n])
			}
		}
		for from := 0; from < j.size && f.spreads && lo > 0 && f.receives(j.rank); from++ {
			if from != j.rank {
				f.deliver(j.dst[f.dstAt(from)+lo-piece:], place(from, j.step)[from*stride:][:min(piece, f.unit-lo+piece)])
			}
		}
		advance(j.step, (span+63)&^63)
	}
	if !f.receives(j.rank) && inNote == 0 { // while the others still read
		vec.Own(place(j.rank, 0)[:min(span, slotSize)])
		vec.Own(place(j.rank, 1)[:min(span, slotSize)])
	}
	return nil
}

// keep sums the collected sources into this rank's result from lo on, and into shown if they spread.
func (j *Job) keep(f *flow, lo int, shown []byte) {
	if f.receives(j.rank) {
		j.dsts = append(j.dsts, j.dst[f.dstAt(j.rank)+lo:][:len(shown)])
	}
	if !f.spreads {
		j.sum(f.access)
		return
	}
	j.dsts = append(j.dsts, shown)
	j.sum(min(f.access, vec.Ahead))
}
