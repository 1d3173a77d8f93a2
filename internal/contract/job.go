package contract

// Job is what a transport must know of the job that it serves.
type Job struct {
	Rank, Size int
	Secret     [32]byte // shared by the job's ranks, and never sent
	Local      bool     // every rank is on this machine, in this network namespace
}
