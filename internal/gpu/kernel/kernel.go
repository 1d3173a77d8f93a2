// Package kernel is the source of gorun's own kernel, in one variant for each
// element type and op, and the layout of its argument.
package kernel

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/elem"
)

//go:embed reduce.cl
var reduceSource string

// Entry is the kernel's name in every variant. Its one argument is a Job.
const Entry = "gorun_reduce"

// Variant is one compiled form of the kernel. Without an Op it is Copy, or else it converts between
// float32 and a kind of 16 bits.
type Variant struct {
	Kind elem.Kind
	Op   elem.Op
}

// Copy is the variant that moves bytes from one source.
var Copy = Variant{Kind: elem.Uint8}

// For returns the variant that computes op on kind, or Copy if op is 0. Pairs that give the same
// bits share one.
func For(kind elem.Kind, op elem.Op) Variant {
	switch {
	case op == 0:
		return Copy
	case elem.Int8 <= kind && kind <= elem.Int64 && op != elem.Min && op != elem.Max:
		kind += elem.Uint8 - elem.Int8
	case kind == elem.Complex64 && op == elem.Sum:
		kind = elem.Float32
	case kind == elem.Complex128 && op == elem.Sum:
		kind = elem.Float64
	}
	return Variant{kind, op}
}

// Variants lists all that For returns, and the two conversions.
func Variants() []Variant {
	all := []Variant{Copy, {Kind: elem.Half}, {Kind: elem.Brain}}
	for kind := elem.Int8; kind <= elem.Complex128; kind++ {
		for op := elem.Sum; op <= elem.Xor; op++ {
			if v := For(kind, op); kind.Has(op) && !slices.Contains(all, v) {
				all = append(all, v)
			}
		}
	}
	return all
}

func (v Variant) String() string { return fmt.Sprintf("%s of %v", v.op(), v.Kind) }

func (v Variant) op() string {
	switch {
	case v == Copy:
		return "Copy"
	case v.Op == 0:
		return "Convert"
	}
	return v.Op.String()
}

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
	text := fmt.Sprintf("#define SCALAR %s\n#define %s\n#define %s\n#define SLOTS %d\n#define WIDTH %d\n",
		t.scalar, t.class, strings.ToUpper(v.op()), Slots, Width)
	if t.scalar == "double" {
		text += "#define DOUBLE\n"
	}
	return text + reduceSource
}

// Options returns what the named driver's compiler needs in order to fuse nothing, to keep
// subnormal numbers and to round quotients correctly. OpenCL has all that from the source.
func Options(driver string) []string {
	switch driver {
	case "hip":
		return []string{"-O3", "-ffp-contract=off", "-fno-gpu-flush-denormals-to-zero", "-fhip-fp32-correctly-rounded-divide-sqrt"}
	case "cuda":
		return []string{"--fmad=false", "--ftz=false", "--prec-div=true"}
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
