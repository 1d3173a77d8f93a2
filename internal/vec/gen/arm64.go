package main

import (
	"fmt"
	"math/bits"

	"github.com/gorun/gorun/internal/elem"
)

// The general registers, which vec's run sets:
//
//	R0, R1   the first destination's slice header, and the end of the headers
//	R2, R3   the same for the sources
//	R4, R5   the offset, and the bytes that remain
//
// R6 walks the headers and R7 holds a piece's address. Vector registers 0 to 7
// accumulate, 8 to 15 hold the pieces of the current source, and these follow:
const (
	vTemp  = 2*accumulators + iota // scratch
	vTemp2                         // scratch
	vConst                         // the operation's own constant
	vOne                           // 1 in each 32-bit lane
)

// encodings has the Advanced SIMD instructions that the kernels use, most of
// which Go's assembler lacks, with the register and size fields zero. The
// letter after a dot fixes the lanes of the result.
var encodings = map[string]uint32{
	"add": 0x4e208400, "mul": 0x4e209c00,
	"smin": 0x4e206c00, "smax": 0x4e206400, "umin": 0x6e206c00, "umax": 0x6e206400,
	"cmgt": 0x4e203400, "cmhi": 0x6e203400,
	"and.b": 0x4e201c00, "orr.b": 0x4ea01c00, "eor.b": 0x6e201c00, "bit.b": 0x6ea01c00, "bif.b": 0x6ee01c00,
	"fadd": 0x4e20d400, "fmul": 0x6e20dc00, "fmin": 0x4ea0f400, "fmax": 0x4e20f400,
	"fcvtl.s": 0x0e217800, "fcvtl.d": 0x0e617800, "fcvtn.h": 0x0e216800, "fcvtn.s": 0x0e616800,
	"shll.s": 0x2e613800, "addhn.h": 0x0e604000,
	"uaddlp.d": 0x6ea02800, "xtn.s": 0x0ea12800, "umlal.d": 0x2ea08000,
}

func arm64File() []byte {
	t := newText()
	t.set("neon", func(k kernel) {
		neon{t, k}.steps(ladder(16/k.growth(), k.kind.Size()))
		t.line("done:")
		t.ins("RET")
	})
	return t.Bytes()
}

// neon writes one kernel's instructions.
type neon struct {
	*text
	kernel
}

func vreg(n int, lanes string) string { return fmt.Sprintf("V%d.%s", n, lanes) }

// word encodes an instruction. Its registers come destination first.
func (v neon) word(name string, size int, regs ...int) {
	code, ok := encodings[name]
	if !ok {
		panic("no encoding for " + name)
	}
	word, comment := int64(code)|int64(size)<<22, name
	for i, r := range regs {
		word |= int64(r) << []int{0, 5, 16}[i]
		comment += fmt.Sprintf(" v%d", r)
	}
	v.line("\tWORD $%#08x // %s", word, comment)
}

func (v neon) steps(steps []step) {
	v.constants()
	for i, s := range steps {
		v.line("step%d:", i)
		v.ins("CMP", imm(s.bytes()), "R5")
		v.ins("BLO", fmt.Sprintf("step%d", i+1))
		v.ins("MOVD", "R2", "R6")
		v.load(s, 0)
		v.line("source%d:", i)
		v.load(s, accumulators)
		for acc := range s.count {
			v.combine(acc, accumulators+acc)
		}
		v.ins("CMP", "R3", "R6")
		v.ins("BLO", fmt.Sprintf("source%d", i))
		for acc := range s.count {
			v.narrow(acc)
		}
		v.ins("MOVD", "R0", "R6")
		v.line("destination%d:", i)
		v.transfer(s, 0, true)
		v.ins("CMP", "R1", "R6")
		v.ins("BLO", fmt.Sprintf("destination%d", i))
		v.ins("ADD", imm(s.bytes()), "R4")
		v.ins("SUB", imm(s.bytes()), "R5")
		v.ins("CBZ", "R5", "done")
		if i < 2 { // the narrower steps run once at most
			v.ins("B", fmt.Sprintf("step%d", i))
		}
	}
	v.line("step%d:", len(steps))
}

func (v neon) constants() {
	switch {
	case v.complex(): // the sign of the real part
		v.ins("MOVD", "$0x8000000000000000", "R7")
		v.ins("FMOVD", "R7", fmt.Sprintf("F%d", vConst))
	case v.kind == elem.Brain:
		v.ins("MOVD", "$0x7fff", "R7")
		v.ins("VDUP", "R7", vreg(vConst, "S4"))
		v.ins("MOVD", "$1", "R7")
		v.ins("VDUP", "R7", vreg(vOne, "S4"))
	}
}

// transfer moves a step's pieces between the next slice and the registers from
// first on.
func (v neon) transfer(s step, first int, store bool) {
	v.ins("MOVD.P", "24(R6)", "R7")
	v.ins("ADD", "R4", "R7")
	for i := 0; i < s.count; i += 2 {
		n, memory := first+i, fmt.Sprintf("%d(R7)", i*s.width)
		var load, save, regs string
		switch suffix := []string{1: "B", 2: "H", 4: "S", 8: "D", 16: "Q"}[s.width]; {
		case s.count > 1:
			load, save, regs = "FLDP"+suffix, "FSTP"+suffix, fmt.Sprintf("(F%d, F%d)", n, n+1)
		case s.width >= 4:
			load, save, regs = "FMOV"+suffix, "FMOV"+suffix, fmt.Sprintf("F%d", n)
		default:
			load, save, regs, memory = "VLD1", "VST1", vreg(n, suffix+"[0]"), "(R7)"
		}
		if store {
			v.ins(save, regs, memory)
		} else {
			v.ins(load, memory, regs)
		}
	}
}

func (v neon) load(s step, first int) {
	v.transfer(s, first, false)
	for i := range s.count {
		v.widen(first + i)
	}
}

func (v neon) widen(n int) {
	switch v.kind {
	case elem.Half:
		v.word("fcvtl.s", 0, n, n)
	case elem.Brain:
		v.word("shll.s", 0, n, n)
	case elem.Complex64:
		v.word("fcvtl.d", 0, n, n)
	default:
	}
}

// narrow undoes widen, rounding to nearest with ties to even.
func (v neon) narrow(n int) {
	switch v.kind {
	case elem.Half:
		v.word("fcvtn.h", 0, n, n)
	case elem.Brain:
		// A NaN needs no care: its low 16 bits are zero, so nothing carries.
		v.ins("VUSHR", "$16", vreg(n, "S4"), vreg(vTemp, "S4"))
		v.word("and.b", 0, vTemp, vTemp, vOne)
		v.word("add", 2, vTemp, vTemp, vConst)
		v.word("addhn.h", 0, n, n, vTemp)
	case elem.Complex64:
		v.word("fcvtn.s", 0, n, n)
	default:
	}
}

// combine folds register b, which it may destroy, into accumulator a.
func (v neon) combine(a, b int) {
	switch {
	case v.integer():
		v.combineIntegers(a, b)
	case v.complex():
		v.multiplyComplexes(a, b)
	default:
		size := 0
		if v.double() {
			size = 1
		}
		v.word([]string{elem.Sum: "fadd", elem.Prod: "fmul", elem.Min: "fmin", elem.Max: "fmax"}[v.op], size, a, a, b)
	}
}

func (v neon) combineIntegers(a, b int) {
	size := bits.TrailingZeros(uint(v.kind.Size()))
	name := []string{elem.Sum: "add", elem.Prod: "mul", elem.Min: "min", elem.Max: "max", elem.And: "and.b", elem.Or: "orr.b", elem.Xor: "eor.b"}[v.op]
	sign, greater := "u", "cmhi"
	if v.signed() {
		sign, greater = "s", "cmgt"
	}
	switch {
	case v.op == elem.Prod && size == 3: // from 32-bit halves
		v.ins("VREV64", vreg(b, "S4"), vreg(vTemp, "S4"))
		v.word("mul", 2, vTemp, vTemp, a)
		v.word("xtn.s", 0, vTemp2, a)
		v.word("xtn.s", 0, b, b)
		v.word("uaddlp.d", 0, a, vTemp)
		v.ins("VSHL", "$32", vreg(a, "D2"), vreg(a, "D2"))
		v.word("umlal.d", 0, a, vTemp2, b)
	case v.op != elem.Min && v.op != elem.Max:
		v.word(name, size, a, a, b)
	case size < 3:
		v.word(sign+name, size, a, a, b)
	default:
		v.word(greater, size, vTemp, a, b)
		v.word([]string{elem.Min: "bit.b", elem.Max: "bif.b"}[v.op], 0, a, b, vTemp)
	}
}

func (v neon) multiplyComplexes(a, b int) {
	v.ins("VEXT", "$8", vreg(a, "B16"), vreg(a, "B16"), vreg(vTemp, "B16")) // a.im, a.re
	v.ins("VDUP", vreg(b, "D[1]"), vreg(vTemp2, "D2"))                      // b.im, b.im
	v.ins("VDUP", vreg(b, "D[0]"), vreg(b, "D2"))                           // b.re, b.re
	v.word("fmul", 1, vTemp, vTemp, vTemp2)
	v.word("fmul", 1, a, a, b)
	v.word("eor.b", 0, vTemp, vTemp, vConst)
	v.word("fadd", 1, a, a, vTemp)
	if v.kind == elem.Complex64 { // each product is rounded to complex64
		v.narrow(a)
		v.widen(a)
	}
}
