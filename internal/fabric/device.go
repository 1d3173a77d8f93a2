package fabric

import (
	"sync"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/transport/gpuipc"
)

// addDevices lets the ranks that share host memory share device memory too. The caller
// calls started once there is an engine.
func (j *joining) addDevices() (started func()) {
	f := j.fabric
	if f.Resources.Hall == nil {
		return func() {}
	}
	var starting sync.WaitGroup
	starting.Add(1)
	f.GPU = gpuipc.New(contract.Job{Rank: j.rank}, func(peer int, note []byte) {
		starting.Wait()
		f.Engine.Note(peer, note)
	})
	for rank := range j.config.Routes {
		if route := &j.config.Routes[rank]; route.Name == "shm" {
			route.Device = f.GPU
			f.GPU.Meet(rank)
		}
	}
	f.Resources.Device, j.config.Noted, j.config.Gone = f.GPU, f.GPU.Noted, f.GPU.Forget
	return starting.Done
}

// addDevicesInProcess lets a rank's collectives work on the device memory of other ranks
// in this process. They map nothing, so they have no notes to send.
func (f *Fabric) addDevicesInProcess(rank int) {
	f.GPU = gpuipc.New(contract.Job{Rank: rank}, nil)
	f.Resources.Device = f.GPU
}
