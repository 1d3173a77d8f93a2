package diskcache

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
)

// An entry's file is, with numbers in little-endian order:
//
//	0   magic
//	8   version of this format, 4 bytes
//	12  length of the code, 4 bytes
//	16  its Key, so that a renamed file is not taken for another kernel
//	48  SHA-256 of the code
//	80  the code
const (
	magic      = "gorunker"
	version    = 1
	headerSize = 80

	// maxCode is the longest code that is stored or read.
	maxCode = 64 << 20
)

var errDamaged = errors.New("not an entry of this version for this key")

func header(key Key, code []byte) []byte {
	h := binary.LittleEndian.AppendUint32([]byte(magic), version)
	h = binary.LittleEndian.AppendUint32(h, uint32(len(code)))
	sum := sha256.Sum256(code)
	return append(append(h, key[:]...), sum[:]...)
}

func encode(key Key, code []byte) []byte { return append(header(key, code), code...) }

func decode(key Key, file []byte) ([]byte, error) {
	if len(file) <= headerSize || len(file) > headerSize+maxCode || !bytes.Equal(file[:headerSize], header(key, file[headerSize:])) {
		return nil, errDamaged
	}
	return file[headerSize:], nil
}
