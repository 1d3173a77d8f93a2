package mesh

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// kind says what a frame's numbers and blobs mean.
type kind byte

const (
	kindPresent kind = iota + 1 // to rank 0. numbers: size; blobs: addresses
	kindGiveUp                  // to rank 0: this rank's time is up
	kindWelcome                 // from rank 0. blobs: salt, then each neighbour's addresses
	kindRefusal                 // from rank 0. numbers: the rank that is gone, if any; blobs: why
	kindLink                    // first on a link, from both ends
	kindCards                   // numbers: round, step; blobs: cards
	kindNews                    // numbers: rank, fate and detail of each departure
)

// frame is one message after the handshake. On the wire every integer is a
// big-endian uint32:
//
//	length of the rest | kind (1 byte) | count | numbers… | (length | blob)…
type frame struct {
	kind    kind
	numbers []uint32
	blobs   [][]byte
}

var errMalformed = errors.New("malformed frame")

func (f frame) encode() []byte {
	n := 5 + 4*len(f.numbers)
	for _, blob := range f.blobs {
		n += 4 + len(blob)
	}
	b := binary.BigEndian.AppendUint32(make([]byte, 0, 4+n), uint32(n))
	b = append(b, byte(f.kind))
	b = binary.BigEndian.AppendUint32(b, uint32(len(f.numbers)))
	for _, number := range f.numbers {
		b = binary.BigEndian.AppendUint32(b, number)
	}
	for _, blob := range f.blobs {
		b = binary.BigEndian.AppendUint32(b, uint32(len(blob)))
		b = append(b, blob...)
	}
	return b
}

// readFrame reads one frame, and refuses one longer than limit before reading it.
func readFrame(r io.Reader, limit int) (frame, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return frame{}, err
	}
	n := int64(binary.BigEndian.Uint32(head[:]))
	if n < 5 || n > int64(limit) {
		return frame{}, fmt.Errorf("%w: %d bytes, with a limit of %d", errMalformed, n, limit)
	}
	b := make([]byte, n)
	if _, err := io.ReadFull(r, b); err != nil {
		return frame{}, err
	}
	f := frame{kind: kind(b[0])}
	count := int64(binary.BigEndian.Uint32(b[1:]))
	if b = b[5:]; 4*count > int64(len(b)) {
		return frame{}, errMalformed
	}
	for range count {
		f.numbers, b = append(f.numbers, binary.BigEndian.Uint32(b)), b[4:]
	}
	for len(b) > 0 {
		if len(b) < 4 {
			return frame{}, errMalformed
		}
		length := int64(binary.BigEndian.Uint32(b))
		if b = b[4:]; length > int64(len(b)) || length > MaxCard {
			return frame{}, errMalformed
		}
		f.blobs, b = append(f.blobs, b[:length:length]), b[length:]
	}
	return f, nil
}
