#include "textflag.h"

// func vfork(trap, a1, a2, a3, a4 uintptr) (result int)
//
// The child runs first and overwrites this stack's return address, so each side puts it back from a register.
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-48
	MOVQ (SP), BX
	MOVQ trap+0(FP), AX
	MOVQ a1+8(FP), DI
	MOVQ a2+16(FP), SI
	MOVQ a3+24(FP), DX
	MOVQ a4+32(FP), R10
	XORQ R8, R8
	SYSCALL
	MOVQ BX, (SP)
	MOVQ AX, result+40(FP)
	RET
