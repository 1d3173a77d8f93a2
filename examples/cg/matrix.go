package main

import (
	"math"
	"math/bits"
	"slices"
)

// row is a sparse vector.
type row struct {
	columns []int32
	values  []float64
}

func (r row) times(x []float64) (sum float64) {
	values := r.values[:len(r.columns)]
	for k, column := range r.columns {
		sum += values[k] * x[column]
	}
	return sum
}

// vectors returns the benchmark's random vectors vᵢ.
func (c class) vectors() []row {
	state := uint64(314159265)
	draw := func() float64 {
		state = state * 1220703125 % (1 << 46) // 5¹³
		return float64(state) / (1 << 46)
	}
	draw()
	span := float64(int(1) << bits.Len(uint(c.n-1)))
	vectors := make([]row, c.n)
	for i := range vectors {
		v := &vectors[i]
		for len(v.columns) < c.nonzeros {
			value, at := draw(), int32(draw()*span)
			if int(at) < c.n && !slices.Contains(v.columns, at) {
				v.columns, v.values = append(v.columns, at), append(v.values, value)
			}
		}
		if k := slices.Index(v.columns, int32(i)); k >= 0 {
			v.values[k] = 0.5
		} else {
			v.columns, v.values = append(v.columns, int32(i)), append(v.values, 0.5)
		}
	}
	return vectors
}

// rows returns those from lo up to hi of A = Σ 0.1^(i/n)·vᵢvᵢᵀ + (0.1 − shift)·I.
func (c class) rows(lo, hi int) []row {
	type term struct {
		scale float64
		v     row
	}
	terms := make([][]term, hi-lo)
	for i, v := range c.vectors() {
		weight := math.Pow(0.1, float64(i)/float64(c.n))
		for k, at := range v.columns {
			if r := int(at); lo <= r && r < hi {
				terms[r-lo] = append(terms[r-lo], term{weight * v.values[k], v})
			}
		}
	}

	rows, dense := make([]row, hi-lo), make([]float64, c.n)
	var columns []int32
	for r := range rows {
		dense[lo+r], columns = 0.1-c.shift, columns[:0]
		for _, t := range terms[r] {
			for k, at := range t.v.columns {
				dense[at] += t.scale * t.v.values[k]
			}
			columns = append(columns, t.v.columns...)
		}
		slices.Sort(columns)
		rows[r].columns = slices.Clone(slices.Compact(columns))
		rows[r].values = make([]float64, len(rows[r].columns))
		for k, at := range rows[r].columns {
			rows[r].values[k], dense[at] = dense[at], 0
		}
	}
	return rows
}
