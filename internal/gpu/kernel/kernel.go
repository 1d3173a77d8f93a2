// Package kernel is the source of gorun's own kernel, in one variant for each
// element type and op, and the layout of its argument.
package kernel

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/gorun/gorun/internal/elem"
)

//go:embed reduce.cl
var reduceSource string

const (
	// Entry is the kernel's name in every variant. Its one argument is a Job.
	Entry = "gorun_reduce"

	// Slots is how many addresses a Job holds: enough for 16 ranks, and well
	// within the 1024 bytes of arguments that OpenCL promises.
	Slots = 32

	packSize = 16 // the widest load of every GPU
)

// Variant is one compiled form of the kernel.
type Variant struct {
	Kind elem.Kind
	Op   elem.Op
}

// For returns the variant that computes op on kind. Pairs that give the same bits
// share one.
func For(kind elem.Kind, op elem.Op) Variant {
	switch {
	case elem.Int8 <= kind && kind <= elem.Int64 && op != elem.Min && op != elem.Max:
		kind += elem.Uint8 - elem.Int8
	case kind == elem.Complex64 && op == elem.Sum:
		kind = elem.Float32
	case kind == elem.Complex128 && op == elem.Sum:
		kind = elem.Float64
	}
	return Variant{kind, op}
}

// Variants lists all that For returns.
func Variants() []Variant {
	var all []Variant
	for kind := elem.Int8; kind <= elem.Complex128; kind++ {
		for op := elem.Sum; op <= elem.Xor; op++ {
			if v := For(kind, op); kind.Has(op) && !slices.Contains(all, v) {
				all = append(all, v)
			}
		}
	}
	return all
}

func (v Variant) String() string { return fmt.Sprintf("%v of %v", v.Op, v.Kind) }

var types = [...]struct{ scalar, class string }{
	elem.Int8: {"i8", "INTEGER"}, elem.Int16: {"i16", "INTEGER"}, elem.Int32: {"i32", "INTEGER"}, elem.Int64: {"i64", "INTEGER"},
	elem.Uint8: {"u8", "INTEGER"}, elem.Uint16: {"u16", "INTEGER"}, elem.Uint32: {"u32", "INTEGER"}, elem.Uint64: {"u64", "INTEGER"},
	elem.Half: {"u16", "HALF"}, elem.Brain: {"u16", "BRAIN"},
	elem.Float32: {"float", "REAL"}, elem.Float64: {"double", "REAL"},
	elem.Complex64: {"float", "COMPLEX"}, elem.Complex128: {"double", "COMPLEX"},
}

// Source returns the whole text of v.
func (v Variant) Source() string {
	t := types[v.Kind]
	text := fmt.Sprintf("#define SCALAR %s\n#define %s\n#define %s\n#define SLOTS %d\n",
		t.scalar, t.class, strings.ToUpper(v.Op.String()), Slots)
	if t.scalar == "double" {
		text += "#define DOUBLE\n"
	}
	return text + reduceSource
}

// Options returns what the named driver's compiler needs in order to fuse nothing
// and to keep subnormal numbers. OpenCL has both from the source.
func Options(driver string) []string {
	switch driver {
	case "hip":
		return []string{"-O3", "-ffp-contract=off", "-fno-gpu-flush-denormals-to-zero"}
	case "cuda":
		return []string{"--fmad=false", "--ftz=false"}
	}
	return nil
}

// Alignment is what a buffer's address must be a multiple of, as in Go.
func Alignment(kind elem.Kind) int {
	if kind == elem.Complex64 || kind == elem.Complex128 {
		return kind.Size() / 2
	}
	return kind.Size()
}

// Job is the struct of that name in reduce.cl.
type Job struct {
	Count, Head, Packs, Table uint64
	Sources, Destinations     uint32
	Address                   [Slots]uint64
}

// Plan sets j for buffers of size bytes at addresses, the sources first, and
// returns how many threads have work. With more than Slots addresses, the caller
// must then set Table.
func (j *Job) Plan(v Variant, size, sources int, addresses []uint64) (threads int) {
	item := uint64(v.Kind.Size())
	j.Count, j.Head, j.Packs, j.Table = uint64(size)/item, 0, 0, 0
	j.Sources, j.Destinations = uint32(sources), uint32(len(addresses)-sources)
	copy(j.Address[:], addresses)

	var differ uint64
	for _, a := range addresses {
		differ |= a ^ addresses[0]
	}
	if head := -addresses[0] % packSize; differ%packSize == 0 && head%item == 0 && head < uint64(size) {
		j.Head, j.Packs = head/item, (uint64(size)-head)/packSize
	}
	return int(max(j.Packs, j.Count-j.Packs*packSize/item))
}

// Bytes returns the memory of j.
func (j *Job) Bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(j)), unsafe.Sizeof(*j)) }
