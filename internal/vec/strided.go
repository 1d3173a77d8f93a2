package vec

// Runs is memory that holds rows of runs, from the start of Bytes on. A row starts every RowStride
// bytes, and within it a run every Stride bytes.
type Runs struct {
	Bytes             []byte
	Stride, RowStride int
}

// longRun is the length from which the processor's own prefetching gets going within a run.
const longRun = 2 << 10

// CopyRuns copies rows of count runs of size bytes, which must not overlap. All three are positive.
func CopyRuns(dst, src *Runs, size, count, rows int) {
	// The assembly relies on these two checks.
	to := dst.Bytes[:(rows-1)*dst.RowStride+(count-1)*dst.Stride+size]
	from := src.Bytes[:(rows-1)*src.RowStride+(count-1)*src.Stride+size]
	const batch = callBytes / longRun
	for row := range rows {
		to, from := to[row*dst.RowStride:], from[row*src.RowStride:]
		switch {
		case size >= longRun || count == 1:
			for i := range count {
				Copy(to[i*dst.Stride:][:size], from[i*src.Stride:][:size])
			}
		default:
			for i := 0; i < count; i += batch {
				copyShortRuns(to[i*dst.Stride:], dst.Stride, from[i*src.Stride:], src.Stride, size, min(batch, count-i))
			}
		}
	}
}
