package vec

// The generated assembly fills this.
var neonKernels kernelTable

// Go requires NEON of every arm64 processor.
func vectorVariants() []variant { return []variant{{"neon", &neonKernels}} }
