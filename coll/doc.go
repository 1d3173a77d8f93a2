// Package coll holds the collective algorithms and the table that picks one. It is a
// part of package comm; programs do not import it.
//
// Every collective opens with one exchange that carries its signature and, when
// small, its data. The ranks of one host then work directly in shared memory, or by
// messages where they have none. Hosts deal with each other through their first
// ranks. docs/algorithms.md gives the steps and the costs.
package coll
