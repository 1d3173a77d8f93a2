package cpus

import (
	"cmp"
	"io/fs"
	"math"
	"slices"

	"github.com/gorun/gorun/internal/topology"
)

// maxRanksPerGPU is the most at which a job is taken to be about its GPUs. With more
// ranks, it matters more that neighbours have neighbouring cores.
const maxRanksPerGPU = 4

// GPUNodes returns the NUMA node of each GPU, or nil unless all are known.
func GPUNodes(root fs.FS, gpus []topology.GPU) (nodes []int) {
	for _, g := range gpus {
		node := topology.NodeOf(root, g.Device)
		if node < 0 {
			return nil
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// usesGPUs reports whether so many ranks are placed by their GPUs.
func usesGPUs(ranks int, gpus []int) bool { return ranks <= maxRanksPerGPU*len(gpus) }

// NearGPUs deals the same shares anew, so that each rank's is as near as it can be to the
// GPU that device.Pick gives it for its local rank. gpus has the NUMA node of each.
func NearGPUs(root fs.FS, shares [][]int, gpus []int) [][]int {
	if len(shares) == 0 || !usesGPUs(len(shares), gpus) {
		return shares
	}
	nodes := topology.Nodes(root)
	type pair struct{ rank, share, distance int }
	var pairs []pair
	for share, cpus := range shares {
		touched := slices.DeleteFunc(slices.Clone(nodes), func(n topology.Node) bool { return len(Common(n.CPUs, cpus)) == 0 })
		for rank := range shares {
			p := pair{rank, share, math.MaxInt}
			for _, n := range touched {
				p.distance = min(p.distance, n.DistanceTo(gpus[rank%len(gpus)]))
			}
			pairs = append(pairs, p)
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(a.distance, b.distance) })
	dealt, taken := make([][]int, len(shares)), make([]bool, len(shares))
	for _, p := range pairs {
		if dealt[p.rank] == nil && !taken[p.share] {
			dealt[p.rank], taken[p.share] = shares[p.share], true
		}
	}
	return dealt
}

// ByNode gives each rank all the allowed CPUs of one NUMA node: the nearest to its GPU, or
// else so that the nodes have ranks in proportion to their CPUs. It returns nil on a host
// with one node.
func ByNode(root fs.FS, allowed []int, ranks int, gpus []int) [][]int {
	var usable, nodeOfCPU []topology.Node
	for _, n := range topology.Nodes(root) {
		n.CPUs = Common(n.CPUs, allowed)
		if len(n.CPUs) > 0 {
			usable = append(usable, n)
			nodeOfCPU = append(nodeOfCPU, slices.Repeat([]topology.Node{n}, len(n.CPUs))...)
		}
	}
	if len(usable) == 0 {
		return nil
	}
	shares := make([][]int, ranks)
	for rank := range shares {
		n := nodeOfCPU[rank*len(nodeOfCPU)/ranks]
		if usesGPUs(ranks, gpus) {
			gpu := gpus[rank%len(gpus)]
			// Of equally near nodes, the first wins.
			n = slices.MinFunc(append([]topology.Node{n}, usable...), func(a, b topology.Node) int { return cmp.Compare(a.DistanceTo(gpu), b.DistanceTo(gpu)) })
		}
		shares[rank] = n.CPUs
	}
	return shares
}

// Common returns the CPUs of a that are in b.
func Common(a, b []int) []int {
	return slices.DeleteFunc(slices.Clone(a), func(cpu int) bool { return !slices.Contains(b, cpu) })
}
