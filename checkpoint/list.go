package checkpoint

import (
	"context"
	"errors"

	"github.com/gorun/gorun/internal/collective"
	"github.com/gorun/gorun/internal/elem"
)

// List is a slice on each rank, such as its particles. Save stores the ranks' parts end to end. Load sets
// *part to a new slice: this rank's own part if the number of ranks is unchanged, or else an even
// share, in order. T holds no pointers.
func List[T any](name string, part *[]T) Item { return Item{name, list[T]{part}} }

type list[T any] struct{ part *[]T }

func (l list[T]) describe() (entry, error) {
	if l.part == nil {
		return entry{}, errors.New("part is nil")
	}
	return describeElements[T](kindList)
}

func (l list[T]) save(ctx context.Context, g *group, d disk, path string, e *entry) (err error) {
	if e.Parts, err = g.allgather(ctx, len(*l.part)); err != nil {
		return err
	}
	s := l.spread(e.Parts)
	e.Shape = s.shape
	return s.write(ctx, g, d, path, e)
}

func (l list[T]) load(ctx context.Context, g *group, path string, e entry) error {
	parts := e.Parts
	if len(parts) != g.size {
		parts = make([]int, g.size)
		for rank := range parts {
			parts[rank] = collective.ShareStart(e.Shape[0], rank+1, len(parts)) - collective.ShareStart(e.Shape[0], rank, len(parts))
		}
	}
	*l.part = nil // The collector may need the old part's memory for the new one.
	*l.part = make([]T, parts[g.rank])
	return l.spread(parts).read(ctx, g, path, e)
}

// spread returns the list as an array of one dimension, given the length of each rank's part.
func (l list[T]) spread(parts []int) *spread {
	s := &spread{memory: elem.AsBytes(*l.part), strides: []int{1}}
	total := 0
	for _, n := range parts {
		s.boxes = append(s.boxes, box{lo: []int{total}, hi: []int{total + n}})
		total += n
	}
	s.shape = []int{total}
	return s
}
