//go:build amd64 || arm64

package pmix

import "unsafe"

// From pmix_common.h; a test compares each with the header.
const (
	maxNamespace = 255
	maxKey       = 511

	rankWildcard = 1<<32 - 2
	scopeGlobal  = 3

	typeBool       = 1
	typeUint32     = 14
	typeByteObject = 27

	keyJobSize     = "pmix.job.size"
	keyCollectData = "pmix.collect"
)

// proc is pmix_proc_t.
type proc struct {
	namespace [maxNamespace + 1]byte
	rank      uint32
}

// value is pmix_value_t, for a scalar: the union starts at data.
type value struct {
	kind uint16
	data [3]uint64
}

// bytesValue is pmix_value_t that holds a pmix_byte_object_t.
type bytesValue struct {
	kind  uint16
	bytes *byte
	size  uint64
	_     uint64
}

func (v *value) asBytes() *bytesValue { return (*bytesValue)(unsafe.Pointer(v)) }

// info is pmix_info_t.
type info struct {
	key   [maxKey + 1]byte
	flags uint32
	value value
}
