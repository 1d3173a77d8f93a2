package mesh

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The handshake proves a key both ways without sending it:
//
//	caller:   magic | version | nonce | purpose | from | to
//	answerer: magic | version | nonce
//	caller:   HMAC(key, "call", both of the above)
//	answerer: HMAC(key, "answer", the same), or zeros to say no
//
// The caller proves first, so a stranger gets nothing to guess the key against.
const (
	magic   = "gorunmsh"
	version = 1

	openingSize  = len(magic) + 1 + 32
	greetingSize = openingSize + 1 + 4 + 4
)

// purpose says why a rank calls, and so which key it proves.
type purpose byte

const (
	forRollCall purpose = iota + 1 // the invitation's key
	forLink                        // the job's secret
)

type greeting struct {
	purpose  purpose
	from, to uint32
}

// errRejected marks an answer that calling again would not change.
var errRejected = errors.New("turned away")

func opening() []byte {
	b := append(make([]byte, 0, greetingSize), magic...)
	b = append(b, version)[:openingSize]
	rand.Read(b[len(magic)+1:])
	return b
}

func prove(key [32]byte, parts ...[]byte) (proof [32]byte) {
	mac := hmac.New(sha256.New, key[:])
	for _, part := range parts {
		mac.Write(part)
	}
	mac.Sum(proof[:0])
	return proof
}

// call runs the caller's side of the handshake.
func call(conn io.ReadWriter, key [32]byte, g greeting) error {
	ours := append(opening(), byte(g.purpose))
	ours = binary.BigEndian.AppendUint32(ours, g.from)
	ours = binary.BigEndian.AppendUint32(ours, g.to)
	if _, err := conn.Write(ours); err != nil {
		return err
	}
	theirs := make([]byte, openingSize)
	if _, err := io.ReadFull(conn, theirs); err != nil {
		return fmt.Errorf("no answer to the greeting: %w", err)
	}
	if string(theirs[:len(magic)]) != magic {
		return fmt.Errorf("%w: what listens there is not a gorun program", errRejected)
	}
	if v := theirs[len(magic)]; v != version {
		return fmt.Errorf("%w: it speaks version %d of the protocol and this program version %d; build every rank with the same gorun", errRejected, v, version)
	}
	proof := prove(key, []byte("call"), ours, theirs)
	if _, err := conn.Write(proof[:]); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, proof[:]); err != nil {
		return fmt.Errorf("no answer to the proof: %w", err)
	}
	if want := prove(key, []byte("answer"), ours, theirs); !hmac.Equal(proof[:], want[:]) {
		return fmt.Errorf("%w: it has another secret, or belongs to another job", errRejected)
	}
	return nil
}

// answer runs the other side. keyFor returns the key that a greeting must prove,
// or false if there is none.
func answer(conn io.ReadWriter, keyFor func(greeting) ([32]byte, bool)) (greeting, error) {
	theirs := make([]byte, greetingSize)
	if _, err := io.ReadFull(conn, theirs[:len(magic)+1]); err != nil {
		return greeting{}, err
	}
	if string(theirs[:len(magic)]) != magic {
		return greeting{}, errRejected
	}
	ours := opening()
	if _, err := conn.Write(ours); err != nil {
		return greeting{}, err
	}
	if _, err := io.ReadFull(conn, theirs[len(magic)+1:]); err != nil {
		return greeting{}, err
	}
	if theirs[len(magic)] != version {
		return greeting{}, errRejected
	}
	tail := theirs[openingSize:]
	g := greeting{purpose(tail[0]), binary.BigEndian.Uint32(tail[1:]), binary.BigEndian.Uint32(tail[5:])}
	var proof [32]byte
	if _, err := io.ReadFull(conn, proof[:]); err != nil {
		return greeting{}, err
	}
	key, known := keyFor(g)
	if want := prove(key, []byte("call"), theirs, ours); !known || !hmac.Equal(proof[:], want[:]) {
		_, _ = conn.Write(make([]byte, len(proof))) // a courtesy to a rank with a mistyped secret
		return greeting{}, errRejected
	}
	proof = prove(key, []byte("answer"), theirs, ours)
	_, err := conn.Write(proof[:])
	return g, err
}
