package shm

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/cpu"
	"github.com/gorun/gorun/internal/fault"
)

// The first rank of a host makes the segment's memfd, an eventfd for each rank's doorbell, and a memfd
// for each rank's heap. It passes them, in that order, over a socket in the abstract namespace, which
// leaves no file. Each side asks the kernel who the other is, and deals only with the processes whose
// numbers the job's ranks have exchanged.

// rightsPerMessage is below the kernel's limit of 253 descriptors in a message.
const rightsPerMessage = 250

// Listener is where a rank hands out the descriptors, if it turns out to be its host's first.
type Listener struct {
	rank   int
	socket *net.UnixListener
}

// Listen opens a listener. The caller closes it.
func Listen(job contract.Job) (*Listener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "@gorun-" + rand.Text()})
	if err != nil {
		return nil, err
	}
	return &Listener{job.Rank, listener}, nil
}

// Card returns what the other ranks of this host need to know.
func (ln *Listener) Card() []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(os.Getpid())), ln.socket.Addr().String()...)
}

// Close closes the listener. Links made through it live on.
func (ln *Listener) Close() error { return ln.socket.Close() }

// Attach joins the listener's rank to the ranks that have a card, which is indexed by
// world rank. singleCopy allows copies between the processes' own memory.
func (ln *Listener) Attach(ctx context.Context, cards [][]byte, singleCopy bool) (*Link, error) {
	l := &Link{
		index: make([]int32, len(cards)), lock: -1, profile: cpu.Host(),
		poke: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	for rank, card := range cards {
		if len(card) > 4 {
			l.index[rank] = int32(len(l.peers))
			l.peers = append(l.peers, peer{rank: rank, pid: int(binary.LittleEndian.Uint32(card))})
			l.peers[len(l.peers)-1].forbidden.Store(!singleCopy)
		}
	}
	if len(l.peers) > maxRanks {
		return nil, fmt.Errorf("%d ranks on one host are more than the limit of %d", len(l.peers), maxRanks)
	}
	// Every rank looks for itself, so that none blames the first for a limit that all have.
	size := fixedSize(len(l.peers))
	if err := cmp.Or(checkFileSize(size), checkMapping(size)); err != nil {
		return nil, err
	}
	l.self = int(l.index[ln.rank])
	if singleCopy {
		l.admitSiblings()
	}
	if l.self == 0 {
		return l, l.create(ctx, ln.socket)
	}
	first := l.peers[0].rank
	err := l.connect(ctx, string(cards[first][4:]))
	if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
		err = fault.Blame(first, fault.ErrRankGone, "rank %d is gone: it ended before it had shared this host's memory", first)
	}
	return l, err
}

// open takes over the descriptors, whether it succeeds or not.
func (l *Link) open(fds []int) error {
	segment, err := openSegment(fds[0], len(l.peers))
	if err != nil {
		closeAll(fds)
		return err
	}
	l.segment, l.own = segment, &segment.statuses[l.self]
	for i := range l.peers {
		p := &l.peers[i]
		p.link, p.index, p.status, p.bell = l, i, &segment.statuses[i], fds[1+i]
	}
	l.openRings()
	l.bell = os.NewFile(uintptr(fds[1+l.self]), "doorbell")
	heaps := fds[1+len(l.peers):]
	l.heap.open(heaps[l.self], &l.frees[l.self], contract.Address(l.fixed))
	l.views.open(heaps, l.frees)
	l.rows.mapped = map[int]*row{}
	if err := l.takeLock(); err != nil {
		l.release()
		return err
	}
	l.own.state.CompareAndSwap(absent, running)
	return nil
}

// closeMemory lets go of all but what Alloc has given out.
func (l *Link) closeMemory() {
	l.heap.close()
	l.views.close()
	l.rows.close()
	// A goroutine that is just leaving a wait may look for frames once more.
	_ = orphan(l.fixed)
	runtime.AddCleanup(l, unmap, l.fixed)
	_ = unix.Close(l.fd)
}

func descriptorsFor(ranks int) int { return 1 + 2*ranks }

func createDescriptors(ranks int) ([]int, error) {
	fds := make([]int, descriptorsFor(ranks))
	for i := range fds {
		var err error
		switch {
		case i == 0:
			fds[i], err = createMemfd("gorun")
		case i <= ranks:
			fds[i], err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		default:
			fds[i], err = createMemfd("alloc.gorun")
		}
		if errors.Is(err, unix.EMFILE) {
			err = errDescriptors
		}
		if err != nil {
			closeAll(fds[:i])
			return nil, fmt.Errorf("making shared memory and doorbells for %d ranks: %w", ranks, err)
		}
	}
	return fds, nil
}

var errDescriptors = errors.New("too many open files, with two for each rank of this host; raise `ulimit -n`")

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// create makes everything, and serves it until every rank has it or has ended.
func (l *Link) create(ctx context.Context, listener *net.UnixListener) error {
	fds, err := createDescriptors(len(l.peers))
	if err != nil {
		return err
	}
	if err := l.open(fds); err != nil {
		return err
	}

	var serving sync.WaitGroup
	turns := make(chan struct{}, max(descriptorsInFlight/len(fds), 1))
	var expected []int
	for i := 1; i < len(l.peers); i++ {
		expected = append(expected, i)
	}
	for err == nil && len(expected) > 0 {
		_ = listener.SetDeadline(time.Now().Add(watchEvery))
		var conn *net.UnixConn
		conn, err = listener.AcceptUnix()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			expected, err = slices.DeleteFunc(expected, func(i int) bool { return !l.lives(i) }), ctx.Err()
		}
		if conn == nil {
			continue
		}
		pid := peerProcess(conn)
		at := slices.IndexFunc(expected, func(i int) bool { return l.peers[i].pid == pid })
		if at < 0 {
			_ = conn.Close()
			continue
		}
		expected = slices.Delete(expected, at, at+1)
		turns <- struct{}{}
		serving.Go(func() {
			serve(ctx, conn, fds)
			<-turns
		})
	}
	serving.Wait()
	if err != nil {
		_ = l.Close()
	}
	return err
}

// peerProcess returns the process at the other end, or -1 if it is another user's.
func peerProcess(conn *net.UnixConn) int {
	pid := -1
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if who, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && int(who.Uid) == os.Geteuid() {
				pid = int(who.Pid)
			}
		})
	}
	return pid
}

// serve sends fds and waits until they have been received. A rank that fails here
// fails to start, and is then found dead like any other.
func serve(ctx context.Context, conn *net.UnixConn, fds []int) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for some := range slices.Chunk(fds, rightsPerMessage) {
		if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(some...), nil); err != nil {
			return
		}
	}
	if len(fds)*len(fds) > descriptorsInFlight {
		_, _ = conn.Read(make([]byte, 1))
	}
}

// connect gets the descriptors from the first rank.
func (l *Link) connect(ctx context.Context, address string) error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
	for errors.Is(err, unix.EAGAIN) && ctx.Err() == nil { // its backlog is full
		time.Sleep(time.Millisecond)
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
	}
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if peerProcess(conn) != l.peers[0].pid {
		return io.EOF // the name has passed to another process
	}
	var fds []int
	for len(fds) < descriptorsFor(len(l.peers)) {
		more, err := receiveRights(conn)
		fds = append(fds, more...)
		if err != nil {
			closeAll(fds)
			return cmp.Or(ctx.Err(), err)
		}
	}
	return l.open(fds)
}

func receiveRights(conn *net.UnixConn) ([]int, error) {
	control := make([]byte, unix.CmsgSpace(4*rightsPerMessage))
	n, controlLen, flags, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil || n == 0 {
		return nil, cmp.Or(err, io.EOF)
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if flags&unix.MSG_CTRUNC != 0 || len(fds) == 0 {
		return fds, errDescriptors
	}
	return fds, nil
}
