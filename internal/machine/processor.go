package machine

// Kind is a class of processors that one tuning suits. They differ most in what the kernel's
// copy between two processes costs, beside two copies through shared memory.
type Kind uint8

// The kinds. Other is whatever has not been measured.
const (
	Other   Kind = iota
	Intel        // on Sapphire Rapids, cache lines cross between cores slowly
	Skylake      // Intel's servers up to Cooper Lake: the kernel's copy, string copies, non-temporal stores and AVX-512 are slow
	Zen3         // and Zen 4: cache lines cross faster than the kernel pins and copies pages
	Zen5         // they do so even between distant cores
)

// Processor returns this host's kind.
func Processor() Kind { return kind }

var kind = kindOf(processor())

func processor() (vendor, signature uint32) {
	_, vendor, _, _ = cpuid(0, 0)
	signature, _, _, _ = cpuid(1, 0)
	return vendor, signature
}

// kindOf takes the first word of the vendor's name and the signature, as CPUID gives them.
func kindOf(vendor, signature uint32) Kind {
	const intel, amd = 0x756e6547, 0x68747541 // "Genu", "Auth"
	family, model := signature>>8&0xf+signature>>20&0xff, signature>>4&0xf|signature>>12&0xf0
	switch {
	case vendor == intel && family == 6 && model == 85:
		return Skylake
	case vendor == intel:
		return Intel
	case vendor == amd && family == 25:
		return Zen3
	case vendor == amd && family == 26:
		return Zen5
	}
	return Other
}
