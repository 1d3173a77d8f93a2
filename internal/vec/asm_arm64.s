#include "textflag.h"

// The kernels take their arguments in the registers that gen/arm64.go lists.
TEXT ·run(SB), NOSPLIT|NOFRAME, $0-73
	MOVD dsts_base+8(FP), R0
	MOVD dsts_len+16(FP), R1
	ADD  R1<<1, R1, R1
	ADD  R1<<3, R0, R1
	MOVD srcs_base+32(FP), R2
	MOVD srcs_len+40(FP), R3
	ADD  R3<<1, R3, R3
	ADD  R3<<3, R2, R3
	MOVD at+56(FP), R4
	MOVD n+64(FP), R5
	MOVD kernel+0(FP), R6
	JMP  (R6)

TEXT ·streamLines(SB), NOSPLIT, $0-48
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R2
	MOVD src_base+24(FP), R1

line:
	VLD1.P 64(R1), [V0.B16, V1.B16, V2.B16, V3.B16]
	WORD   $0xac000400 // stnp q0, q1, [x0]
	WORD   $0xac010c02 // stnp q2, q3, [x0, #32]
	ADD    $64, R0
	SUB    $64, R2
	CBNZ   R2, line
	DMB    $0xa        // ishst
	RET

// YIELD does nothing on most cores, while ISB waits for the pipeline to drain.
TEXT ·Pause(SB), NOSPLIT, $0-0
	ISB $15
	RET
