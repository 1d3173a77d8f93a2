package coll

import "github.com/gorun/gorun/internal/collective"

// Load is the size of a collective on this rank: that of its largest step.
type Load struct {
	Dst, Src int // bytes
	Device   bool
}

func (l *Load) note(call *Call) {
	l.Dst, l.Src, l.Device = max(l.Dst, call.Dst.Len), max(l.Src, call.Src.Len), l.Device || call.onDevice()
}

func (l *Load) noteParts(v *Varied) {
	dst, src := 0, 0
	for _, part := range v.Dst {
		dst, l.Device = dst+part.Len, l.Device || part.Space != nil
	}
	for _, part := range v.Src {
		if src, l.Device = src+part.Len, l.Device || part.Space != nil; v.Shape == collective.Allgather {
			break // all ranks get the same one
		}
	}
	l.Dst, l.Src = max(l.Dst, dst), max(l.Src, src)
}
