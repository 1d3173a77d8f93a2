#include "textflag.h"

TEXT ·processor(SB), NOSPLIT, $0-8
	XORL AX, AX
	CPUID
	MOVL BX, vendor+0(FP)
	MOVL $1, AX
	CPUID
	MOVL AX, signature+4(FP)
	RET
