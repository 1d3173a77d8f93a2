// Package collective names the collectives, for packages comm and coll.
package collective

// Verb is the name of a collective, as its caller knows it.
type Verb uint8

// The verbs. Those that have no Shape of their name are built from others.
const (
	Barrier Verb = iota + 1
	Bcast
	Gather
	Scatter
	Allgather
	Alltoall
	Reduce
	Allreduce
	ReduceScatter
	Scan
	Exscan
	Dup
	Split
	SplitHost
	Grid
	Sub
	Gatherv
	Scatterv
	Allgatherv
	Alltoallv
	GathervNew
	ScattervNew
	AllgathervNew
	AlltoallvNew
	BcastValue
	GatherValue
	ScatterValue
	AllgatherValue
	AllreduceFunc
	MinLoc
	MaxLoc
	All
	Any
	SumExact
	DotExact
)

var verbNames = [...]string{
	Barrier: "Barrier", Bcast: "Bcast", Gather: "Gather", Scatter: "Scatter", Allgather: "Allgather",
	Alltoall: "Alltoall", Reduce: "Reduce", Allreduce: "Allreduce", ReduceScatter: "ReduceScatter",
	Scan: "Scan", Exscan: "Exscan", Dup: "Dup", Split: "Split", SplitHost: "SplitHost", Grid: "Grid", Sub: "Sub",
	Gatherv: "Gatherv", Scatterv: "Scatterv", Allgatherv: "Allgatherv", Alltoallv: "Alltoallv",
	GathervNew: "GathervNew", ScattervNew: "ScattervNew", AllgathervNew: "AllgathervNew", AlltoallvNew: "AlltoallvNew",
	BcastValue: "BcastValue", GatherValue: "GatherValue", ScatterValue: "ScatterValue", AllgatherValue: "AllgatherValue",
	AllreduceFunc: "AllreduceFunc", MinLoc: "MinLoc", MaxLoc: "MaxLoc", All: "All", Any: "Any",
	SumExact: "SumExact", DotExact: "DotExact",
}

func (v Verb) String() string {
	if int(v) >= len(verbNames) || v == 0 {
		return "an unknown collective"
	}
	return verbNames[v]
}
