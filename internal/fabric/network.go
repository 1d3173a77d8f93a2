package fabric

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/fault"
	"github.com/gorun/gorun/transport/rdma"
	"github.com/gorun/gorun/transport/tcp"
)

// addresses is what a rank offers to the ranks with which it shares no memory.
type addresses struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by msgpack

	TCP     []byte
	Ports   []rdma.Port
	NoVerbs string // why it has none
	Active  bool   // its host has an active port, usable or not
}

// These keep what a rank tells within boot.MaxCard.
const (
	longestReason = 1024
	mostPorts     = 32
)

func reason(err error) string { return fault.Abridge(err.Error(), longestReason) }

// connectNetwork routes the ranks that have no shm card over verbs where both ends can, and
// otherwise over TCP.
func (j *joining) connectNetwork(shmCards [][]byte, oneMachine bool) error {
	job := contract.Job{Rank: j.rank, Size: len(shmCards), Secret: j.session.Secret(), Local: oneMachine, Plain: j.plain}
	own := addresses{NoVerbs: envTransports + " leaves rdma out"}
	var stream *tcp.Link
	var err error
	if j.transports&viaTCP != 0 {
		if stream, err = tcp.Listen(job); err != nil {
			return err
		}
		j.opened, own.TCP = append(j.opened, stream), stream.Address()
	}
	if j.transports&viaRDMA != 0 {
		localRank, _ := j.fabric.Local(j.rank)
		own.Ports, own.Active, err = rdma.Survey(localRank)
		own.Ports, own.NoVerbs = own.Ports[:min(len(own.Ports), mostPorts)], ""
		if errors.Is(err, fault.ErrInvalid) {
			return err
		} else if err != nil {
			own.NoVerbs = reason(err)
		}
	}
	all, err := exchangePacked(j, &own)
	if err != nil {
		return err
	}
	verbs, err := j.connectVerbs(job, all)
	if err != nil {
		return err
	}

	overTCP := make([][]byte, len(all))
	for rank, other := range all {
		switch {
		case rank == j.rank || shmCards[rank] != nil:
		case verbs.serves(rank):
			j.config.Routes[rank] = contract.Route{Name: "rdma", Link: verbs.link, Host: verbs.link.Host(), Device: verbs.link.Device()}
		case stream != nil && len(other.TCP) > 0:
			overTCP[rank], j.config.Routes[rank] = other.TCP, contract.Route{Name: "tcp", Link: stream}
			if len(j.remarks) == 0 {
				j.remarks = append(j.remarks, "tcp, not rdma, because "+verbs.whyNot(j.rank, rank))
			}
		default:
			return fmt.Errorf("with %s=%v there is no way to rank %d: it shares no memory with this one, and %s",
				envTransports, j.transports, rank, verbs.whyNot(j.rank, rank))
		}
	}
	if verbs.link != nil {
		j.remarks = append(j.remarks, "rdma on "+verbs.link.Port())
	}
	if j.rank == 0 && slices.ContainsFunc(all, func(a addresses) bool { return a.Active }) {
		verbs.announce()
	}
	if anyAddress(overTCP) {
		return stream.Meet(overTCP)
	}
	if stream != nil {
		j.discard(stream)
	}
	return nil
}

// announce tells the user, in one line for the job, where verbs fall short of the hardware.
func (v *verbsSetup) announce() {
	var news []string
	if apart := v.apart(); apart != "" {
		news = append(news, fmt.Sprintf("ranks talk over TCP although a verbs port is active (%s=shm,tcp chooses that), because %s", envTransports, apart))
	} else if v.passedOver != "" {
		news = append(news, "not every verbs port is used (GORUN_VERBS_PORT lists those to try), because "+v.passedOver)
	}
	excess := "use TCP"
	if v.strict {
		excess = "fail"
	}
	if i := slices.IndexFunc(v.proofs, func(p proof) bool { return p.Shortage != "" }); i >= 0 {
		news = append(news, fmt.Sprintf("on rank %d, %s: further connections %s", i, v.proofs[i].Shortage, excess))
	}
	if len(news) > 0 {
		fmt.Fprintln(os.Stderr, "gorun:", strings.Join(news, "; "))
	}
}

func anyAddress(addresses [][]byte) bool {
	return slices.ContainsFunc(addresses, func(address []byte) bool { return len(address) > 0 })
}

func (j *joining) disown(link contract.Link) {
	j.opened = slices.DeleteFunc(j.opened, func(other contract.Link) bool { return other == link })
}

// discard closes a link that turned out to reach nobody.
func (j *joining) discard(link contract.Link) {
	j.disown(link)
	_ = link.Close()
}
