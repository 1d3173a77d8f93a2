//go:build !amd64

package exact

func (bins *sumBins) fill(x []float64) int { return bins.fillPlain(x) }

func (bins *dotBins) fill(x, y []float64) bool { return bins.fillPlain(x, y) }
