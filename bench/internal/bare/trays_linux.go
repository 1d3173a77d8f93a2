package bare

import (
	"github.com/gorun/gorun/internal/machine"
	"github.com/gorun/gorun/internal/vec"
)

// taking says that a tray's reader has to ask for its lines, which on Intel's newer processors
// come with a plain read.
var taking = machine.Processor() != machine.Intel

// tray returns the one of two buffers that this rank holds with another.
func (m *meeting) tray(other, n int) []byte {
	seat, slot := m.self, other
	if m.swapped {
		seat, slot = other, m.self
	}
	return m.seats[seat].trays[slot*(n+trayGap):][:n]
}

func (m *meeting) swapTrays() {
	m.meet(0)
	m.swapped = !m.swapped
}

// suitsTrays reports whether every rank has a piece for every other, and none has two readers.
func (j *Job) suitsTrays(f *flow, piece int) bool {
	return !f.fromRoot && !f.toRoot && (f.split || j.size == 2) && j.span(f, piece) > noteSize &&
		j.size*(piece+trayGap) <= scratchSize
}

// inTrays has each two ranks swap buffers, so that each writes where it has just read.
func (j *Job) inTrays(f *flow, piece int) error {
	for lo := 0; lo < f.unit; lo += piece {
		n := min(piece, f.unit-lo)
		for to := range j.size {
			if to != j.rank {
				vec.Copy(j.tray(to, piece), j.src[f.srcAt(to)+lo:][:n])
			}
		}
		j.swapTrays()
		own, result := j.src[f.srcAt(j.rank)+lo:][:n], j.dst[f.dstAt(j.rank)+lo:][:n]
		if f.folds {
			j.sumTrays(f, result, own, piece)
		} else {
			f.deliver(result, own)
		}
		if f.spreads {
			j.swapTrays()
		}
		for i := 1; i < j.size && (f.spreads || !f.folds); i++ {
			from := (j.rank + i) % j.size
			if dst := j.dst[f.dstAt(from)+lo:][:n]; taking && f.access != vec.Past {
				vec.Take(dst, j.tray(from, piece)[:n])
			} else {
				f.deliver(dst, j.tray(from, piece)[:n])
			}
		}
	}
	return nil
}

// sumTrays puts the sum into result and, if it spreads, back into the trays.
func (j *Job) sumTrays(f *flow, result, own []byte, piece int) {
	j.dsts = append(j.dsts, result)
	for from := range j.size {
		if from == j.rank {
			j.srcs = append(j.srcs, own)
		} else if j.srcs = append(j.srcs, j.tray(from, piece)[:len(own)]); f.spreads {
			j.dsts = append(j.dsts, j.srcs[from])
		}
	}
	switch {
	case taking && (f.spreads || f.access != vec.Past):
		j.sum(vec.Taking)
	case f.spreads:
		j.sum(min(f.access, vec.Ahead))
	default:
		j.sum(f.access)
	}
}
