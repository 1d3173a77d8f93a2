package control

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Limits of the protocol.
const (
	// MaxRanks is the largest job.
	MaxRanks = 1 << 16
	// MaxFrame holds a card of 4 KiB from each of MaxRanks.
	MaxFrame = MaxRanks * (4096 + 16)
	// MaxRankFrame bounds what one rank can make its agent hold.
	MaxRankFrame = 4 << 20
	// MaxCause is where the cause of a Failure is cut: room for any likely stack.
	MaxCause = 1 << 20

	// maxDepth is well past the nesting of any message.
	maxDepth = 16
	// maxItems bounds one list, whose elements take more room decoded than sent.
	maxItems = 1 << 20
	// headerSize is that of the big-endian length before each message.
	headerSize = 4
)

// Encode returns m as one frame.
func Encode(m *Message) []byte {
	var frame bytes.Buffer
	frame.Write(make([]byte, headerSize))
	if err := msgpack.NewEncoder(&frame).Encode(m); err != nil {
		panic("control: a message has a field that msgpack cannot encode: " + err.Error())
	}
	binary.BigEndian.PutUint32(frame.Bytes(), uint32(frame.Len()-headerSize))
	return frame.Bytes()
}

// Reader reads frames from a stream.
type Reader struct {
	in    *bufio.Reader
	limit int64
}

// NewReader returns a Reader that refuses a frame of more than limit bytes
// before reading it.
func NewReader(in io.Reader, limit int) *Reader {
	return &Reader{bufio.NewReader(in), int64(limit)}
}

// Read returns the next message, or io.EOF if the stream ends between two.
func (r *Reader) Read() (*Message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r.in, header[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > r.limit {
		return nil, fmt.Errorf("a control message of %d bytes is past the limit of %d", size, r.limit)
	}
	// The buffer grows with what arrives, not with what the header claims.
	body := bytes.NewBuffer(make([]byte, 0, min(size, 1<<17)+bytes.MinRead))
	if _, err := io.CopyN(body, r.in, size); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return nil, err
	}
	m := new(Message)
	rest := bytes.NewReader(body.Bytes())
	decoder := msgpack.NewDecoder(rest)
	err := checkShape(decoder, maxDepth)
	if err == nil && rest.Len() > 0 {
		err = errors.New("bytes follow its end")
	}
	if err == nil {
		rest.Reset(body.Bytes())
		err = decoder.Decode(m)
	}
	if err != nil {
		// Not wrapped: an io.EOF inside a frame is not the end of the stream.
		return nil, errors.New("malformed control message: " + err.Error())
	}
	return m, nil
}

// checkShape walks one value. The decoder allocates whatever length a list
// claims and recurses without bound, so it is given only values that pass.
func checkShape(d *msgpack.Decoder, depth int) error {
	code, err := d.PeekCode()
	if err != nil {
		return err
	}
	var items int
	switch {
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		items, err = d.DecodeArrayLen()
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		items, err = d.DecodeMapLen()
		items *= 2
	case msgpcode.IsExt(code):
		return errors.New("it holds an extension type")
	default:
		return d.Skip()
	}
	if err != nil {
		return err
	}
	if depth == 0 || items > maxItems {
		return errors.New("it is nested too deeply or has too long a list")
	}
	for range items {
		if err := checkShape(d, depth-1); err != nil {
			return err
		}
	}
	return nil
}
