#include "textflag.h"

// func vfork(trap, a1, a2, a3, a4 uintptr) (result int)
//
// The return address is in a register, where the child can't overwrite it.
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-48
	MOVD trap+0(FP), R8
	MOVD a1+8(FP), R0
	MOVD a2+16(FP), R1
	MOVD a3+24(FP), R2
	MOVD a4+32(FP), R3
	MOVD ZR, R4
	SVC
	MOVD R0, result+40(FP)
	RET
