package machine

// Cost is that of the kernel's copy between two processes, beside two copies through shared
// memory.
type Cost uint8

// The costs. Fair was measured on AMD's Zen 5, and is assumed of what has not been measured.
const (
	Fair  Cost = iota
	Cheap      // on Intel's servers, cache lines cross between cores slowly
	Dear       // on Zen 3, they cross faster than the kernel pins and copies pages
)

// KernelCopy returns the cost on this host.
func KernelCopy() Cost { return kernelCopy }

var kernelCopy = costOn(processor())

// costOn takes the first word of the vendor's name and the signature, as CPUID gives them.
func costOn(vendor, signature uint32) Cost {
	const (
		intel, amd = 0x756e6547, 0x68747541 // "Genu", "Auth"
		zen3       = 0x19                   // and Zen 4
	)
	switch family := signature>>8&0xf + signature>>20&0xff; {
	case vendor == intel:
		return Cheap
	case vendor == amd && family == zen3:
		return Dear
	}
	return Fair
}
