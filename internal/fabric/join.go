package fabric

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/gorun/gorun"
	"github.com/gorun/gorun/coll"
	"github.com/gorun/gorun/internal/boot"
	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/cpu"
	"github.com/gorun/gorun/internal/diag/report"
	"github.com/gorun/gorun/internal/engine"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/internal/inproc"
)

// joined says that this process has used its one place in a launcher's job.
var joined atomic.Bool

// Join joins the job that this process was started in.
func Join(ctx context.Context) (*Fabric, error) {
	if f, ok := ctx.Value(key{}).(*Fabric); ok {
		return f, nil
	}
	if joined.Load() {
		return nil, fault.Invalid("this process has joined its job before; call Init or Main once, and use Dup for more communicators")
	}
	go gorun.Build() // computed while this rank waits for its launcher
	settings, err := readSettings()
	if err != nil {
		return nil, err
	}
	stall, err := report.Stall()
	if err != nil {
		return nil, fault.Invalid("%v", err)
	}
	session, err := boot.Join(ctx, settings.plain)
	if err != nil {
		return nil, err
	}
	joined.Store(session.Size() > 1)
	f, err := enter(ctx, session, settings, Plan{})
	if err != nil {
		return nil, err
	}
	if session.Size() > 1 {
		f.ballast = newBallast()
	}
	f.observe(stall)
	return f, nil
}

func enter(ctx context.Context, session boot.Session, s settings, plan Plan) (*Fabric, error) {
	j := &joining{ctx: ctx, settings: s, plan: plan, session: session, rank: session.Rank()}
	f, err := j.join()
	if err != nil {
		for _, link := range j.opened {
			_ = link.Close()
		}
		// The session stays open: this rank has not left in good order.
		return nil, fmt.Errorf("rank %d: joining the job: %w", j.rank, err)
	}
	return f, nil
}

// joining is the state of Join.
type joining struct {
	ctx context.Context
	settings
	plan    Plan
	session boot.Session
	rank    int
	fabric  *Fabric
	config  engine.Config
	opened  []contract.Link
	remarks []string // why a better transport was passed over
}

func (j *joining) join() (*Fabric, error) {
	size, self := j.session.Size(), inproc.NewNetwork(j.rank)
	f := &Fabric{
		Resources: coll.Resources{Table: cmp.Or(j.plan.Table, coll.Tuned()), HostOf: make([]int, size)},
		Allocator: self, End: j.end, session: j.session,
	}
	j.fabric, j.config = f, engine.Config{Rank: j.rank, Routes: make([]contract.Route, size)}
	if size > 1 {
		if err := j.connect(); err != nil {
			return nil, err
		}
	}
	f.lingering.watch(j.opened)
	j.config.Routes[j.rank] = contract.Route{Name: "self", Link: self.Link(j.rank), Host: self, Device: self}
	started := j.addDevices()
	if session, ok := j.session.(boot.Supervised); ok {
		j.config.Fence = session.Fence
	}
	if j.plan.Adjust != nil {
		j.plan.Adjust(&j.config)
	}
	f.Engine = engine.New(j.config)
	started()
	f.exits.Go(func() {
		for exit := range f.session.Exits() {
			f.Engine.Exited(engine.Exit(exit))
		}
	})
	if j.verbose {
		fmt.Fprintln(os.Stderr, j.describe())
	}
	return f, nil
}

// connect finds the routes to all other ranks.
func (j *joining) connect() error {
	own := introduction{
		Transports: j.transports, Plain: j.plain,
		Identity: cpu.HostIdentity(), Placement: j.session.Placement(), Cores: cpu.Affinity(),
	}
	var listener shmListener
	if j.transports&viaShm != 0 && own.Identity != "" {
		var err error
		if listener, err = listenShm(j.rank); err != nil {
			return err
		}
		defer func() { _ = listener.Close() }()
		own.ShmCard = listener.Card()
	}
	all, err := exchange(j, own.encode(), (*introduction).decode)
	if err != nil {
		return err
	}

	type host struct{ identity, placement string }
	hosts, hostOf := map[host]int{}, j.fabric.Resources.HostOf
	shmCards, neighbours, oneMachine := make([][]byte, len(all)), 0, true
	for rank, other := range all {
		if err := own.agrees(&other, rank); err != nil {
			return err
		}
		first, known := hosts[host{other.Identity, other.Placement}]
		if !known || other.Identity == "" {
			first, hosts[host{other.Identity, other.Placement}] = rank, rank
		}
		hostOf[rank], oneMachine = first, oneMachine && other.Identity == own.Identity && own.Identity != ""
	}
	for rank := range all {
		if own.ShmCard != nil && hostOf[rank] == hostOf[j.rank] {
			if shmCards[rank] = all[rank].ShmCard; len(shmCards[rank]) != len(own.ShmCard) {
				return fmt.Errorf("rank %d is on this host, but offers no shared memory", rank)
			}
			neighbours++
		}
	}
	j.config.Pace = pace(all, &own)
	if neighbours > 1 {
		if err := j.shareMemory(listener, shmCards); err != nil {
			return err
		}
	}
	if neighbours < len(all) {
		return j.connectNetwork(shmCards, oneMachine)
	}
	return nil
}

func (j *joining) end(abort bool, code int, cause string) {
	if session, ok := j.session.(interface{ Fail(cause string) }); ok && !abort {
		session.Fail(cause)
	} else {
		j.session.Abort(code, cause)
	}
	os.Exit(code)
}

// describe says how this rank reaches the others.
func (j *joining) describe() string {
	var parts []string
	for _, name := range transportNames {
		count := 0
		for _, route := range j.config.Routes {
			if route.Name == name {
				count++
			}
		}
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d over %s", count, name))
		}
	}
	peers := "no peers"
	if len(parts) > 0 {
		peers = "peers: " + strings.Join(parts, ", ")
	}
	return strings.Join(append([]string{fmt.Sprintf("gorun: rank %d: %s", j.rank, peers)}, j.remarks...), "; ")
}
