package machine

// assumedMemory stands in where the system does not tell.
const assumedMemory = 1 << 40
