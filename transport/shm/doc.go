// Package shm carries messages between the ranks of one host, through one memfd
// that they all map. It is a part of package comm; programs do not import it.
//
// A small message is a cell in its receiver's queue. A large one is copied once,
// from one process to the other, or where that is forbidden or slower, streamed
// through the queue while both sides copy.
package shm
