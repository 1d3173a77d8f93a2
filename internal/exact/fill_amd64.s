#include "textflag.h"

#define MAGNITUDE Y15
#define EXPONENT  Y14
#define UNIT      Y13

#define BROADCAST(value, x, y) \
	MOVQ         $value, AX; \
	VMOVQ        AX, x;      \
	VPBROADCASTQ x, y

#define CONSTANTS \
	BROADCAST(0x7fffffffffffffff, X15, MAGNITUDE); \
	BROADCAST(0x7ff0000000000000, X14, EXPONENT);  \
	BROADCAST(0x0010000000000000, X13, UNIT)

// SPLIT is split for four terms, but leaves each place in the exponent field.
#define SPLIT(terms, significands, places) \
	VPAND    EXPONENT, terms, places;        \
	VPAND    MAGNITUDE, terms, significands; \
	VPSUBUSW UNIT, places, places;           \
	VPSUBQ   places, significands, significands

// A group waits in aligned scratch space at R8: 128 bytes of bin numbers or
// addresses, then as much for each factor's significands.
#define SCRATCH \
	LEAQ 63(SP), R8; \
	ANDQ $-64, R8

#define FOUR(step, at) step(at); step(at+8); step(at+16); step(at+24)

#define THREE Y12

// Bins are staged in lane 0, and a term's offset in the group picks its lane.
#define STAGE_TERMS(at) \
	VMOVDQU  at(SI), Y0;     \
	SPLIT(Y0, Y1, Y2);       \
	VPSUBQ   Y1, Y0, Y0;     \
	VPSRLQ   $52, Y0, Y0;    \
	VPAND    THREE, Y0, Y2;  \
	VPSLLVQ  Y2, Y1, Y1;     \
	VPANDN   Y0, THREE, Y0;  \
	VMOVDQA  Y0, at(R8);     \
	VMOVDQA Y1, (128+at)(R8)

#define ADD_TERM(at) \
	MOVQ (at)(R8), BX;             \
	MOVQ (128+at)(R8), AX;         \
	ADDQ AX, ((at)%32)(DI)(BX*8);  \
	JCS  done;                     \
	INCQ DX

TEXT ·fillSumAVX2(SB), NOSPLIT, $320-40
	MOVQ bins+0(FP), DI
	MOVQ x_base+8(FP), SI
	MOVQ x_len+16(FP), CX
	XORQ DX, DX
	BROADCAST(3, X12, THREE)
	CONSTANTS
	SCRATCH

group:
	STAGE_TERMS(0)
	STAGE_TERMS(32)
	STAGE_TERMS(64)
	STAGE_TERMS(96)
	FOUR(ADD_TERM, 0)
	FOUR(ADD_TERM, 32)
	FOUR(ADD_TERM, 64)
	FOUR(ADD_TERM, 96)
	ADDQ $128, SI
	CMPQ DX, CX
	JB   group

done:
	VZEROUPPER
	MOVQ DX, ret+32(FP)
	RET

#define SEVEN   Y12
#define BINS    Y11
#define HIGHEST Y10

#define STAGE_FACTORS(at) \
	VMOVDQU at(SI), Y0;           \
	VMOVDQU at(R9), Y3;           \
	SPLIT(Y0, Y1, Y2);            \
	SPLIT(Y3, Y4, Y5);            \
	VPMAXUD Y2, HIGHEST, HIGHEST; \
	VPMAXUD Y5, HIGHEST, HIGHEST; \
	VPADDQ  Y5, Y2, Y2;           \
	VPSRLQ  $52, Y2, Y2;          \
	VPAND   SEVEN, Y2, Y5;        \
	VPSLLVQ Y5, Y1, Y1;           \
	VPANDN  Y2, SEVEN, Y2;        \
	VPSLLQ  $3, Y2, Y2;           \
	VPXOR   Y3, Y0, Y0;           \
	VPSRLQ  $63, Y0, Y0;          \
	VPSLLQ  $5, Y0, Y0;           \
	VPADDQ  BINS, Y2, Y2;         \
	VPADDQ  Y0, Y2, Y2;           \
	VMOVDQA Y2, at(R8);           \
	VMOVDQA Y1, (128+at)(R8);     \
	VMOVDQA Y4, (256+at)(R8)

#define ADD_PRODUCT(at) \
	MOVQ (at)(R8), BX;          \
	MOVQ (128+at)(R8), AX;      \
	MULQ (256+at)(R8);          \
	ADDQ ((at)%16*2)(BX), AX;   \
	ADCQ ((at)%16*2+8)(BX), DX; \
	MOVQ AX, ((at)%16*2)(BX);   \
	MOVQ DX, ((at)%16*2+8)(BX)

TEXT ·fillDotAVX2(SB), NOSPLIT, $448-57
	MOVQ         x_base+8(FP), SI
	MOVQ         x_len+16(FP), CX
	MOVQ         y_base+32(FP), R9
	MOVQ         bins+0(FP), AX
	VMOVQ        AX, X11
	VPBROADCASTQ X11, BINS
	BROADCAST(7, X12, SEVEN)
	VPXOR        HIGHEST, HIGHEST, HIGHEST
	CONSTANTS
	SCRATCH

group:
	STAGE_FACTORS(0)
	STAGE_FACTORS(32)
	STAGE_FACTORS(64)
	STAGE_FACTORS(96)
	FOUR(ADD_PRODUCT, 0)
	FOUR(ADD_PRODUCT, 32)
	FOUR(ADD_PRODUCT, 64)
	FOUR(ADD_PRODUCT, 96)
	ADDQ $128, SI
	ADDQ $128, R9
	SUBQ $16, CX
	JNZ  group

	// A place is the exponent field less one.
	VPADDQ   UNIT, HIGHEST, HIGHEST
	VPCMPEQQ EXPONENT, HIGHEST, HIGHEST
	VPTEST   HIGHEST, HIGHEST
	SETEQ    ret+56(FP)
	VZEROUPPER
	RET
