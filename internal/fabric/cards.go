package fabric

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gorun/gorun/internal/boot"
)

// exchange shows this rank's card, and returns every rank's.
func exchange[T any](j *joining, own []byte, decode func(into *T, card []byte) error) ([]T, error) {
	cards, err := j.session.Exchange(j.ctx, own)
	if err != nil {
		return nil, err
	}
	all := make([]T, len(cards))
	for rank, card := range cards {
		if len(card) > boot.MaxCard {
			err = fmt.Errorf("its card has %d bytes, and the limit is %d", len(card), boot.MaxCard)
		} else {
			err = decode(&all[rank], card)
		}
		if err != nil {
			return nil, fmt.Errorf("rank %d was built with another release of gorun: %w", rank, err)
		}
	}
	return all, nil
}

// unpack decodes a card in msgpack.
func unpack[T any](into *T, card []byte) error {
	// Decoding allocates whatever length a field claims. Skipping first finds those that lie.
	if err := msgpack.NewDecoder(bytes.NewReader(card)).Skip(); err != nil {
		return err
	}
	return msgpack.Unmarshal(card, into)
}

// introduction is a rank's first card. Every rank of every job reads them all as it starts,
// so it is laid out by hand: a byte each for the protocol and the transports, then each other field
// behind its length.
type introduction struct {
	Transports transports
	Identity   string
	Placement  string
	Cores      []byte
	Door       []byte
}

func (in *introduction) encode() []byte {
	card := []byte{protocol, byte(in.Transports)}
	for _, field := range [...][]byte{[]byte(in.Identity), []byte(in.Placement), in.Cores, in.Door} {
		card = append(binary.AppendUvarint(card, uint64(len(field))), field...)
	}
	return card
}

var errCard = errors.New("its card has another form")

func (in *introduction) decode(card []byte) error {
	if len(card) < 2 || card[0] != protocol {
		return errCard
	}
	var fields [4][]byte
	rest := card[2:]
	for i := range fields {
		n, width := binary.Uvarint(rest)
		if width <= 0 || n > uint64(len(rest)-width) {
			return errCard
		}
		fields[i], rest = rest[width:][:n:n], rest[width+int(n):]
	}
	*in = introduction{transports(card[1]), string(fields[0]), string(fields[1]), fields[2], fields[3]}
	return nil
}
