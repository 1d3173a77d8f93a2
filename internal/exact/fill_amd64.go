package exact

import "golang.org/x/sys/cpu"

// group is how many terms the assembly takes apart, with vector instructions,
// before it adds them to their bins one by one.
const group = 16

// fill is fillPlain, faster.
func (bins *sumBins) fill(x []float64) int {
	whole := len(x) &^ (group - 1)
	if !cpu.X86.HasAVX2 || whole == 0 {
		return bins.fillPlain(x)
	}
	if at := fillSumAVX2(bins, x[:whole]); at < whole {
		return at
	}
	return whole + bins.fillPlain(x[whole:])
}

// fill is fillPlain, faster.
func (bins *dotBins) fill(x, y []float64) bool {
	whole := len(x) &^ (group - 1)
	if !cpu.X86.HasAVX2 || whole == 0 {
		return bins.fillPlain(x, y)
	}
	return fillDotAVX2(bins, x[:whole], y[:whole]) && bins.fillPlain(x[whole:], y[whole:])
}

// These take one or more whole groups.

//go:noescape
func fillSumAVX2(bins *sumBins, x []float64) int

//go:noescape
func fillDotAVX2(bins *dotBins, x, y []float64) bool
