package agent

import (
	"github.com/gorun/gorun/internal/control"
	"github.com/gorun/gorun/launcher/internal/proc"
)

// speakFor tells of the ranks that cannot answer an Ask themselves.
func (a *Agent) speakFor(ranks []rank, round int) {
	mute := &control.Mute{Round: round}
	for local, r := range ranks {
		switch number := a.start.Ranks[local]; {
		case r.ended:
		case r.member != nil && proc.Stopped(r.member.pid), r.member == nil && r.pid != 0 && proc.Stopped(r.pid):
			mute.Stopped = append(mute.Stopped, number)
		case r.member == nil:
			mute.Unjoined = append(mute.Unjoined, number)
		}
	}
	a.Emit(&control.Message{Mute: mute})
}
