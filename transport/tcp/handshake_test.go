package tcp

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/gorun/gorun/internal/contract"
)

func member(rank int) *contract.Job {
	return &contract.Job{Rank: rank, Size: 4, Secret: [32]byte([]byte("thirty-two bytes that are secret"))}
}

type duplex struct {
	io.Reader
	io.Writer
}

// tap records a handshake in the order written, and spoils the byte at one position.
type tap struct {
	to    io.Writer
	seen  *[]byte
	spoil int
}

func (w tap) Write(b []byte) (int, error) {
	b = bytes.Clone(b)
	if i := w.spoil - len(*w.seen); i >= 0 && i < len(b) {
		b[i] ^= 1
	}
	*w.seen = append(*w.seen, b...)
	return w.to.Write(b)
}

type handshake struct {
	bytes              []byte
	peer               int
	callErr, answerErr error
}

func shakeHands(caller, listener *contract.Job, to, spoil int) (h handshake) {
	upR, upW := io.Pipe()
	downR, downW := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		h.peer, h.answerErr = answer(duplex{chunks(upR), tap{downW, &h.bytes, spoil}}, listener, func() {})
		_ = downW.Close()
	}()
	rw := duplex{chunks(downR), tap{upW, &h.bytes, spoil}}
	proof, err := call(rw, caller, to)
	if h.callErr = err; err == nil {
		_, _ = rw.Write(proof)
	}
	_ = upW.Close()
	<-done
	return h
}

// chunks takes each write to a pipe whole, as a socket does.
func chunks(r io.Reader) io.Reader { return bufio.NewReader(r) }

func TestHandshake(t *testing.T) {
	h := shakeHands(member(3), member(1), 1, -1)
	if h.callErr != nil || h.answerErr != nil || h.peer != 3 || len(h.bytes) != helloSize+replySize+sealSize {
		t.Fatalf("%+v", h)
	}
	if bytes.Contains(h.bytes, member(0).Secret[:8]) {
		t.Error("the secret was sent")
	}
	for at := range h.bytes {
		if shakeHands(member(3), member(1), 1, at).answerErr == nil {
			t.Errorf("a change to byte %d went unnoticed", at)
		}
	}
}

func TestHandshakeWithTheWrongParty(t *testing.T) {
	otherSecret, otherSize := member(0), member(0)
	otherSecret.Secret[31]++
	otherSize.Size++
	for name, h := range map[string]handshake{
		"secret":       shakeHands(otherSecret, member(1), 1, -1),
		"size":         shakeHands(otherSize, member(1), 1, -1),
		"listener":     shakeHands(member(0), member(2), 1, -1),
		"itself":       shakeHands(member(1), member(1), 1, -1),
		"no such rank": shakeHands(member(4), member(1), 1, -1),
	} {
		if h.callErr == nil || h.answerErr == nil {
			t.Errorf("%s: the caller says %v and the listener %v", name, h.callErr, h.answerErr)
		}
	}
	h := shakeHands(member(0), member(1), 1, helloSize+len(magic)+1)
	contains(t, fmt.Sprint(h.callErr), fmt.Sprint("version ", 256+version), "same gorun")
}

// FuzzHandshake holds that no bytes chosen beforehand pass, a recording included.
func FuzzHandshake(f *testing.F) {
	b := shakeHands(member(0), member(1), 1, -1).bytes
	hello, reply, proof := b[:helloSize], b[helloSize:][:replySize], b[helloSize+replySize:]
	for _, seed := range [][]byte{slices.Concat(hello, proof), reply, hello, opening(), []byte("SSH-2.0-OpenSSH\r\n"), nil} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		r := bytes.NewReader(b)
		if _, err := answer(duplex{r, io.Discard}, member(1), func() {}); err == nil || len(b)-r.Len() > helloSize+sealSize {
			t.Errorf("the listener read %d bytes and said %v", len(b)-r.Len(), err)
		}
		if _, err := call(duplex{bytes.NewReader(b), io.Discard}, member(0), 1); err == nil {
			t.Error("the caller was convinced")
		}
	})
}
