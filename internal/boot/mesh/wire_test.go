package mesh

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// script is a peer that says fixed bytes, and keeps what it is told.
type script struct {
	io.Reader
	told bytes.Buffer
}

func (s *script) Write(b []byte) (int, error) { return s.told.Write(b) }

var testKey = [32]byte([]byte("a key that is easy to search for"))

func anyGreeting(greeting) ([32]byte, bool) { return testKey, true }

// recordHandshake returns what each side of a good handshake said.
func recordHandshake(t testing.TB) (caller, answerer []byte) {
	type tap struct {
		io.Reader
		io.Writer
	}
	// Not net.Pipe, which has no buffer: both sides may write at once.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	var said [2]bytes.Buffer
	want := greeting{forLink, 3, 4}
	called := make(chan error)
	go func() {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err == nil {
			err = errors.Join(call(tap{conn, io.MultiWriter(conn, &said[0])}, testKey, want), conn.Close())
		}
		called <- err
	}()
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	got, err := answer(tap{conn, io.MultiWriter(conn, &said[1])}, anyGreeting)
	if err := errors.Join(err, <-called, conn.Close()); err != nil || got != want {
		t.Fatalf("got %+v, %v", got, err)
	}
	return said[0].Bytes(), said[1].Bytes()
}

func TestHandshake(t *testing.T) {
	caller, answerer := recordHandshake(t)
	if bytes.Contains(caller, testKey[:8]) || bytes.Contains(answerer, testKey[:8]) {
		t.Error("the key was sent")
	}
	_, err := answer(&script{Reader: bytes.NewReader(caller)}, anyGreeting)
	wantError(t, err, "turned away")
	wantError(t, call(&script{Reader: bytes.NewReader(answerer)}, testKey, greeting{forLink, 3, 4}), "another secret")

	caller[len(magic)]++
	answerer[len(magic)]++
	future := &script{Reader: bytes.NewReader(caller)}
	if _, err := answer(future, anyGreeting); !errors.Is(err, errRejected) || future.told.Len() != openingSize {
		t.Errorf("another version got %d bytes and %v, want our opening alone", future.told.Len(), err)
	}
	wantError(t, call(&script{Reader: bytes.NewReader(answerer)}, testKey, greeting{}), "version 2")
	wantError(t, call(&script{Reader: strings.NewReader(strings.Repeat("SSH-2.0 ", 9))}, testKey, greeting{}), "not a gorun program")
}

func FuzzHandshake(f *testing.F) {
	caller, answerer := recordHandshake(f)
	f.Add(caller)
	f.Add(answerer)
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		if _, err := answer(&script{Reader: r}, anyGreeting); err == nil {
			t.Error("fixed bytes were let in")
		}
		if read := len(data) - r.Len(); read > greetingSize+32 {
			t.Errorf("read %d bytes from a stranger", read)
		}
		if call(&script{Reader: bytes.NewReader(data)}, testKey, greeting{}) == nil {
			t.Error("fixed bytes passed for a rank")
		}
	})
}

func FuzzFrame(f *testing.F) {
	f.Add(frame{kindCards, []uint32{1, 2}, [][]byte{nil, []byte("card")}}.encode())
	f.Add(newsFrame([]departure{{3, crashed, 0}, {8, closed, 2}}).encode())
	f.Add([]byte{0, 0, 0, 5, 1, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := readFrame(bytes.NewReader(data), maxShortFrame)
		if err != nil {
			return
		}
		if !bytes.HasPrefix(data, got.encode()) {
			t.Errorf("%+v does not encode as it was read", got)
		}
		news, _ := parseNews(got, 8)
		for _, d := range news {
			if d.rank >= 8 || d.fate >= fates {
				t.Errorf("accepted %+v", d)
			}
		}
	})
}

func TestLongFrameIsRefusedUnread(t *testing.T) {
	if _, err := readFrame(bytes.NewReader([]byte{0, 1, 0, 1}), maxShortFrame); !errors.Is(err, errMalformed) {
		t.Errorf("got %v", err)
	}
}

func FuzzInvitation(f *testing.F) {
	f.Add(Invitation{testKey, []string{"n1:7", "[fd00::1]:65535"}}.Text())
	f.Add(Invitation{testKey, []string{"n1:0"}}.Text())
	f.Add(Invitation{testKey, strings.Fields(strings.Repeat("a:1 ", maxAddresses+1))}.Text())
	f.Fuzz(func(t *testing.T, data []byte) {
		inv, err := ParseInvitation(data)
		if err != nil {
			return
		}
		if n := len(inv.Addresses); n == 0 || n > maxAddresses {
			t.Errorf("accepted %d addresses", n)
		}
		if again, err := ParseInvitation(inv.Text()); err != nil || !reflect.DeepEqual(again, inv) {
			t.Errorf("%+v came back as %+v, %v", inv, again, err)
		}
	})
}

func TestAbsentFitsALine(t *testing.T) {
	guests := make([]*guest, 1000)
	for rank := 0; rank < len(guests); rank += 2 {
		guests[rank] = &guest{}
	}
	if got := absent(guests); len(got) > 100 || !strings.HasPrefix(got, "ranks 1, 3, ") || !strings.HasSuffix(got, "(500 in all)") {
		t.Errorf("got %q", got)
	}
}

func TestAddressOrder(t *testing.T) {
	ip := netip.MustParseAddr
	for _, prefer := range []string{"ib0", "x, ib*", "10.9.0.0/16", "10.9.0.1"} {
		costs := []int{}
		for _, a := range [][2]string{{"ib0", "10.9.0.1"}, {"eth1", "10.1.0.1"}, {"eth0", "10.0.0.1"}, {"eth0", "fd00::1"}, {"docker0", "172.17.0.1"}} {
			costs = append(costs, addressCost(a[0], ip(a[1]), ip("10.1.0.1"), prefer))
		}
		if !slices.IsSorted(costs) || len(slices.Compact(slices.Clone(costs))) != len(costs) {
			t.Errorf("with %q the costs are %v, want them rising", prefer, costs)
		}
	}
}
