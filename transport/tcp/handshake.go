package tcp

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"slices"

	"github.com/gorun/gorun/internal/contract"
)

// The handshake is three messages of fixed size:
//
//	hello  caller → listener   magic, version, from, to, nonce, seal
//	reply  listener → caller   magic, version, answer, nonce, seal
//	proof  caller → listener   seal
//
// A seal is the HMAC-SHA256, under the job's secret, of its message's name, the job's
// size and every byte of the handshake before it. So the reply and the proof each cover
// both ranks, the version and a fresh nonce of whoever checks them. The hello's seal
// could be a replay: it only sorts out strangers early.
const (
	magic       = "gorun\x00"
	openingSize = len(magic) + 2
	nonceSize   = 16
	sealSize    = sha256.Size
	helloSize   = openingSize + 8 + nonceSize + sealSize
	replySize   = openingSize + 1 + nonceSize + sealSize
)

// The answers of a reply. Only a welcome is sealed.
const (
	answerWelcome = iota + 1
	answerUnknown
	answerNoFiles
)

var (
	errStranger = errors.New("something other than gorun is there")
	errOtherJob = errors.New("another rank or another job is there")
	errNoFiles  = errors.New("it has run out of file descriptors; raise ulimit -n")
)

// rebuff is an answer that would be the same on another try.
type rebuff struct{ error }

func (r rebuff) Unwrap() error { return r.error }

func opening() []byte { return wire.AppendUint16([]byte(magic), version) }

func withNonce(b []byte) []byte {
	var nonce [nonceSize]byte
	_, _ = rand.Read(nonce[:]) // never fails
	return append(b, nonce[:]...)
}

func seal(job *contract.Job, name string, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, job.Secret[:])
	mac.Write(wire.AppendUint32([]byte("gorun tcp "+name), uint32(job.Size)))
	mac.Write(slices.Concat(parts...))
	return mac.Sum(nil)
}

// sealed reports whether message ends with the right seal.
func sealed(job *contract.Job, name string, earlier, message []byte) bool {
	cut := len(message) - sealSize
	return hmac.Equal(message[cut:], seal(job, name, earlier, message[:cut]))
}

// readMessage reads a hello or a reply, and stops at an opening that is wrong.
func readMessage(r io.Reader, size int) ([]byte, error) {
	b := make([]byte, size)
	if _, err := io.ReadFull(r, b[:openingSize]); err != nil {
		return nil, err
	}
	if string(b[:len(magic)]) != magic {
		return nil, rebuff{errStranger}
	}
	if theirs := wire.Uint16(b[len(magic):]); theirs != version {
		return nil, rebuff{otherVersion(theirs)}
	}
	_, err := io.ReadFull(r, b[openingSize:])
	return b, err
}

// turnAway tells a caller why, if it is listening.
func turnAway(w io.Writer, answer byte) {
	reply := make([]byte, replySize)
	copy(reply, append(opening(), answer))
	_, _ = w.Write(reply)
}

// call makes the listener prove that it is peer, and returns the proof to send it.
func call(rw io.ReadWriter, job *contract.Job, peer int) (proof []byte, err error) {
	hello := withNonce(wire.AppendUint32(wire.AppendUint32(opening(), uint32(job.Rank)), uint32(peer)))
	hello = append(hello, seal(job, "hello", hello)...)
	if _, err := rw.Write(hello); err != nil {
		return nil, err
	}
	reply, err := readMessage(rw, replySize)
	switch {
	case err != nil:
		return nil, err
	case reply[openingSize] == answerNoFiles:
		return nil, errNoFiles
	case reply[openingSize] != answerWelcome || !sealed(job, "reply", hello, reply):
		return nil, rebuff{errOtherJob}
	}
	return seal(job, "proof", hello, reply), nil
}

// answer makes a caller prove which rank it is. It calls plausible after a good hello.
func answer(rw io.ReadWriter, job *contract.Job, plausible func()) (peer int, err error) {
	hello, err := readMessage(rw, helloSize)
	if err != nil {
		if errors.As(err, new(rebuff)) && !errors.Is(err, errStranger) {
			turnAway(rw, answerUnknown) // its opening tells the caller our version
		}
		return 0, err
	}
	from, to := wire.Uint32(hello[openingSize:]), wire.Uint32(hello[openingSize+4:])
	if !sealed(job, "hello", nil, hello) || to != uint32(job.Rank) || from == to || from >= uint32(job.Size) {
		turnAway(rw, answerUnknown)
		return 0, errOtherJob
	}
	plausible()
	reply := withNonce(append(opening(), answerWelcome))
	reply = append(reply, seal(job, "reply", hello, reply)...)
	if _, err := rw.Write(reply); err != nil {
		return 0, err
	}
	proof := make([]byte, sealSize)
	if _, err := io.ReadFull(rw, proof); err != nil {
		return 0, err
	}
	if !sealed(job, "proof", slices.Concat(hello, reply), proof) {
		return 0, errOtherJob
	}
	return int(from), nil
}
