package boot

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/gorun/gorun/internal/fault"
)

// single is the session of a program that no launcher started.
type single struct {
	secret   [32]byte
	stderr   io.Writer
	exits    chan Exit
	reported sync.Once
	closed   sync.Once
}

func newSingle() *single {
	s := &single{stderr: os.Stderr, exits: make(chan Exit)}
	_, _ = rand.Read(s.secret[:]) // documented never to fail
	return s
}

func (s *single) Rank() int          { return 0 }
func (s *single) Size() int          { return 1 }
func (s *single) Secret() [32]byte   { return s.secret }
func (s *single) Placement() string  { return "localhost" }
func (s *single) Exits() <-chan Exit { return s.exits }

func (s *single) Exchange(ctx context.Context, card []byte) ([][]byte, error) {
	if len(card) > MaxCard {
		return nil, fault.Invalid("card has %d bytes, and the limit is %d", len(card), MaxCard)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return [][]byte{bytes.Clone(card)}, nil
}

func (s *single) Abort(_ int, cause string) { s.Fail(cause) }

// Fail prints the cause, since no launcher will.
func (s *single) Fail(cause string) {
	s.reported.Do(func() { _, _ = fmt.Fprintln(s.stderr, nameRankOnce(0, cause)) })
}

func (s *single) Close() error {
	s.closed.Do(func() { close(s.exits) })
	return nil
}
