package gpuipc

import "time"

const (
	// cachedHandles bounds the send cache. An entry is only a hundred bytes, but a
	// miss asks the driver about each entry that is another library's memory.
	cachedHandles = 1024

	// cachedMappings bounds the receive cache: a thousand buffers of each of a few
	// peers. A mapping costs address space and page tables, and no memory.
	cachedMappings = 4096

	// freePatience is how long Free waits for the peers to close their mappings.
	// They answer within milliseconds unless a long kernel or a debugger holds them;
	// the memory then comes back later.
	freePatience = 5 * time.Second
)
