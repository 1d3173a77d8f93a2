package coll

import (
	"slices"

	"github.com/gorun/gorun/internal/engine"
)

// Layout says how the ranks of a communicator lie on hosts, as one of them sees it. It never changes.
type Layout struct {
	all    []int   // every rank
	hosts  [][]int // the ranks of each host; hosts are in the order of their first ranks
	hostOf []int   // an index of hosts
	place  []int   // an index of the rank's host
	fewest int     // ranks on a host
	even   bool    // no host has over twice as many
	lane   []int   // the rank that has this one's place on each host, or nil if some host has none
}

// NewLayout returns the layout of g.
func NewLayout(g *engine.Group, r *Resources) *Layout {
	n := g.Size()
	columns := make([]int, 3*n)
	l := &Layout{all: columns[:n], hostOf: columns[n : 2*n], place: columns[2*n:], fewest: n}
	numbers := map[int]int{}
	for rank := range n {
		host, known := numbers[r.HostOf[g.World(rank)]]
		if !known {
			host = len(l.hosts)
			numbers[r.HostOf[g.World(rank)]] = host
			l.hosts = append(l.hosts, make([]int, 0, min(n-rank, 16)))
		}
		l.all[rank], l.hostOf[rank], l.place[rank] = rank, host, len(l.hosts[host])
		l.hosts[host] = append(l.hosts[host], rank)
	}
	for _, ranks := range l.hosts {
		l.fewest = min(l.fewest, len(ranks))
	}
	l.even = !slices.ContainsFunc(l.hosts, func(ranks []int) bool { return len(ranks) > 2*l.fewest })
	if place := l.place[g.Rank()]; place < l.fewest {
		for _, ranks := range l.hosts {
			l.lane = append(l.lane, ranks[place])
		}
	}
	return l
}
