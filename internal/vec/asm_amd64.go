package vec

import "golang.org/x/sys/cpu"

// The generated assembly fills these.
var avx2Kernels, avx512Kernels kernelTable

func vectorVariants() []variant {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasF16C {
		return nil
	}
	avx2 := variant{"avx2", &avx2Kernels}
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ {
		return []variant{{"avx512", &avx512Kernels}, avx2}
	}
	return []variant{avx2}
}
