package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/secure"
)

// Link is one rank's end of the TCP transport. It is a [contract.Link].
type Link struct {
	job      contract.Job
	ours     []address
	endpoint endpoint
	listener *net.TCPListener
	pending  pendingHandshakes
	alarm    *alarm

	encrypts func(net.Conn) bool // whether this end asks for encryption

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup

	// What the goroutines share with the engine's side.
	mu      sync.Mutex
	peers   []peer
	worked  map[stackID]netip.Addr // the address that last reached each host
	news    []event
	hasNews atomic.Bool
	open    atomic.Int32 // connections that Poll serves

	// The engine's side, which needs no lock.
	routes  []route
	turns   int // polls in a row that read only the awaited peer
	events  [pollBatch]unix.EpollEvent
	ahead   []byte
	packed  []byte
	records []byte // being sealed or opened; nil until a connection is encrypted
	vector  vector
}

var _ contract.Link = (*Link)(nil)

// route is the engine's view of a peer.
type route struct {
	conn   *conn
	dialed bool
	lost   bool
}

// Listen opens the rank's port, and admits its peers from then on.
func Listen(job contract.Job) (*Link, error) {
	return newLink(job, func(c net.Conn) bool { return !job.Plain && secure.LeavesHost(c) })
}

func newLink(job contract.Job, encrypts func(net.Conn) bool) (*Link, error) {
	if job.Rank < 0 || job.Rank >= job.Size {
		return nil, fault.Invalid("tcp: rank %d of a job of %d", job.Rank, job.Size)
	}
	l := &Link{
		job: job, encrypts: encrypts, peers: make([]peer, job.Size), routes: make([]route, job.Size),
		worked: map[stackID]netip.Addr{}, pending: pendingHandshakes{limit: job.Size + extraHandshakes},
		ahead: make([]byte, readAhead), packed: make([]byte, prefixSize+joinLimit),
	}
	if err := l.locate(os.Getenv(interfaceVariable)); err != nil {
		return nil, fmt.Errorf("tcp: %w", err)
	}
	if err := l.listen(); err != nil {
		return nil, fmt.Errorf("tcp: %w", advise(err))
	}
	var err error
	if l.alarm, err = newAlarm(l.unwatched); err != nil {
		return nil, errors.Join(fmt.Errorf("tcp: %w", advise(err)), l.listener.Close())
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.workers.Go(l.accept)
	l.workers.Go(l.watch)
	return l, nil
}

// locate gives the endpoint the host's addresses. A local job needs none, but a setting
// that is wrong is an error all the same.
func (l *Link) locate(wanted string) (err error) {
	if l.job.Local && wanted == "" {
		return nil
	}
	if l.ours, err = hostAddresses(); err != nil {
		return fmt.Errorf("listing the network interfaces: %w", err)
	}
	addrs, err := choose(l.ours, wanted)
	if !l.job.Local {
		l.endpoint.stack, l.endpoint.addrs = identify(l.ours), addrs
	}
	return err
}

func (l *Link) listen() error {
	where := ":0"
	if !slices.ContainsFunc(l.endpoint.addrs, func(a netip.Addr) bool { return !a.IsLoopback() }) {
		where = netip.AddrPortFrom(loopback, 0).String()
	}
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false) // Go's default; slower, and without some socket options
	listener, err := config.Listen(context.Background(), "tcp", where)
	if err != nil {
		return err
	}
	l.listener = listener.(*net.TCPListener)
	l.endpoint.port = addrPort(listener.Addr()).Port()
	return nil
}

// Address returns what the other ranks need to reach this one: at most 1 KiB.
func (l *Link) Address() []byte { return l.endpoint.encode() }

// Meet takes every rank's endpoint, before Start. An empty endpoint is a rank that this link
// does not serve.
func (l *Link) Meet(endpoints [][]byte) error {
	if len(endpoints) != l.job.Size {
		return fault.Invalid("tcp: %d endpoints for %d ranks", len(endpoints), l.job.Size)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for rank, b := range endpoints {
		if len(b) == 0 || rank == l.job.Rank {
			continue
		}
		c, err := parseEndpoint(b)
		if err != nil {
			return fmt.Errorf("tcp: the endpoint of rank %d: %w", rank, err)
		}
		l.peers[rank].endpoint = c
	}
	return nil
}

// Start implements [contract.Link].
func (l *Link) Start(wake func()) { l.alarm.start(wake) }

// Limits implements [contract.Link].
func (l *Link) Limits() contract.Limits {
	return contract.Limits{Eager: eagerLimit, Swap: swapLimit, Body: bodyLimit}
}

// Ready implements [contract.Link]. Only a system call can tell what a socket holds.
func (l *Link) Ready() bool { return l.open.Load() > 0 || l.hasNews.Load() }

// Arm implements [contract.Link]. A frame's urgency is unknown until it is read, so
// every arrival wakes the rank; at level Urgent, only once it has stopped polling.
func (l *Link) Arm(level contract.Urgency) { l.alarm.set(level) }

// advise adds what to do about an error that a user can mend.
func advise(err error) error {
	if errors.Is(err, unix.EMFILE) {
		return fmt.Errorf("%w (each peer takes a descriptor; raise ulimit -n)", err)
	}
	return err
}
