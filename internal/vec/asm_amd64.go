package vec

import (
	"golang.org/x/sys/cpu"

	"github.com/gorun/gorun/internal/machine"
)

// The generated assembly fills these.
var avx2Kernels, avx512Kernels kernelTable

func vectorVariants() []variant {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasF16C {
		return nil
	}
	avx2, avx512 := variant{"avx2", &avx2Kernels}, variant{"avx512", &avx512Kernels}
	switch {
	case !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512BW || !cpu.X86.HasAVX512DQ:
		return []variant{avx2}
	case machine.Processor() == machine.Skylake:
		// AVX-512 lowers its clock for a while, so the copies and the user's code slow down too.
		return []variant{avx2, avx512}
	}
	return []variant{avx512, avx2}
}
