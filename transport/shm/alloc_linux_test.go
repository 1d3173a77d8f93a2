package shm

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/contract"
	"github.com/gorun/gorun/internal/owned"
	"github.com/gorun/gorun/internal/test/needs"
)

// alloc returns memory that is freed with the test, unless that has done so.
func alloc(t testing.TB, l *Link, n int) []byte {
	t.Helper()
	memory, err := l.Alloc(n)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Free(memory) })
	return memory
}

func free(t testing.TB, l *Link, memory []byte) {
	t.Helper()
	if err := l.Free(memory); err != nil {
		t.Fatal(err)
	}
}

func keyOf(l *Link, memory []byte) []byte {
	key, _ := l.Register(nil, contract.Host(memory))
	return key
}

// holdings is what the kernel keeps for this process and a heap, in bytes but for the mappings.
type holdings struct{ addresses, pageTables, mappings, fileSize, filePages int64 }

func needsOwnMappings(t *testing.T) {
	t.Helper()
	needs.Native(t, "an emulator has mappings of its own, and takes minutes over thousands")
}

func holdingsOf(t *testing.T, l *Link) holdings {
	t.Helper()
	needsOwnMappings(t)
	status, _ := os.ReadFile("/proc/self/status")
	field := func(name string) (kib int64) {
		_, rest, _ := strings.Cut(string(status), name)
		if _, err := fmt.Sscan(rest, &kib); err != nil {
			t.Fatalf("%s %v", name, err)
		}
		return kib << 10
	}
	var stat unix.Stat_t
	if err := unix.Fstat(l.heap.fd, &stat); err != nil {
		t.Fatal(err)
	}
	mappings, _ := processMappings.count()
	return holdings{field("VmSize:"), field("VmPTE:"), int64(mappings), stat.Size, stat.Blocks * 512}
}

// The reference is a list of every slice that Alloc has ever returned, each filled with its own number.
func TestAllocationsNeverShowEachOthersData(t *testing.T) {
	links, r := open(t, 2), rand.New(rand.NewPCG(1, 2))
	owner, peer := links[1], links[0]
	type slice struct {
		memory []byte
		value  byte
		live   bool
	}
	var all []slice
	owner.heap.hugePages = func() bool { return r.IntN(2) == 0 }
	for step := range 1500 {
		if r.IntN(4) == 0 || len(all) == 0 {
			memory := alloc(t, owner, 1+r.IntN(1<<r.IntN(23)))
			if bytes.Count(memory, []byte{0}) != len(memory) {
				t.Fatalf("step %d: new memory is not zero", step)
			}
			all = append(all, slice{memory, byte(1 + step%200), true})
			copy(memory, bytes.Repeat([]byte{byte(1 + step%200)}, len(memory)))
			continue
		}
		s := &all[len(all)-1-r.IntN(min(len(all), 12))]
		at := r.IntN(len(s.memory))
		if owner.Mappable(s.memory[at:]) != s.live {
			t.Fatalf("step %d: a slice that is live (%t) is taken for the opposite", step, s.live)
		}
		if !s.live {
			s.memory[at] = 255
			continue
		}
		got := make([]byte, len(s.memory)-at)
		err := peer.Get(1, keyOf(owner, s.memory[at:]), 0, contract.Host(got))
		if err != nil || bytes.Count(got, []byte{s.value}) != len(got) {
			t.Fatalf("step %d: the peer reads other bytes than were written: %v", step, err)
		}
		start := contract.Address(s.memory)
		if owner.Mappable(memoryAt(span{start, start + roundUp(uint64(len(s.memory)), pageSize) + 1})) {
			t.Fatalf("step %d: a buffer that runs past its allocation is found", step)
		}
		if r.IntN(2) == 0 {
			free(t, owner, s.memory)
			s.live = false
		}
	}
}

func TestALongAllocationIsAlignedForHugePages(t *testing.T) {
	l := open(t, 2)[0]
	l.heap.hugePages = func() bool { return true }
	for range 3 {
		free(t, l, alloc(t, l, 1)) // which moves the next address, and not the next offset
		memory := alloc(t, l, hugePage+1)
		if at, _ := l.heap.locate(memory); (contract.Address(memory)-at.offset)%hugePage != 0 {
			t.Errorf("offset %#x is mapped at %#x", at.offset, contract.Address(memory))
		}
	}
}

// A verbs card keeps its registration of what is owned.
func TestAnAllocationIsOwnedUntilItIsFreed(t *testing.T) {
	l := open(t, 1)[0]
	for _, n := range []int{100, 4 << 20} {
		memory := alloc(t, l, n)
		isOwned := func() bool { return owned.Find(owned.Host, contract.Address(memory), n) != nil }
		before := isOwned()
		free(t, l, memory)
		if !before || isOwned() {
			t.Errorf("%d bytes: owned before Free: %v, and after: %v", n, before, isOwned())
		}
	}
}

func TestFreedMemoryComesBack(t *testing.T) {
	links := open(t, 2)
	owner, peer := links[1], links[0]
	before := holdingsOf(t, owner)
	for i := range 4000 {
		memory := alloc(t, owner, 1<<20+i%3<<20)
		memory[0] = 1
		if err := peer.Put(1, keyOf(owner, memory), len(memory)-1, contract.Host([]byte{1})); err != nil {
			t.Fatal(err)
		}
		free(t, owner, memory)
	}
	after := holdingsOf(t, owner)
	if after.pageTables-before.pageTables > 2<<20 || after.mappings-before.mappings > 100 || after.fileSize != 3<<20 || after.filePages != 0 {
		t.Errorf("had %+v, and now %+v", before, after)
	}
}

func TestAPeerDropsItsViewOfFreedMemoryAlone(t *testing.T) {
	links := open(t, 3)
	get := func(rank int, memory []byte) {
		if err := links[0].Get(rank, keyOf(links[rank], memory), 0, contract.Host([]byte{0})); err != nil {
			t.Fatal(err)
		}
	}
	freed, idle, held := alloc(t, links[1], 4*granule), alloc(t, links[2], granule), alloc(t, links[1], 2*granule)
	get(1, freed)
	get(2, idle)
	if _, _, err := links[0].Map(1, keyOf(links[1], held), 1, contract.Buffer{}); err != nil {
		t.Fatal(err)
	}
	free(t, links[1], freed)
	links[0].views.sweep()
	links[0].views.sweep()
	if got := links[0].views.bytes.Load(); got != int64(len(idle)+len(held)) {
		t.Errorf("%d bytes are mapped, want %d", got, len(idle)+len(held))
	}
}

func TestManyShortAllocationsTakeFewMappings(t *testing.T) {
	links := open(t, 2)
	owner, peer := links[1], links[0]
	before, all := holdingsOf(t, owner), make([][]byte, 8*mostFreedSpans)
	check := func(when string, most int64) {
		t.Helper()
		if grown := holdingsOf(t, owner).mappings - before.mappings; grown > most {
			t.Errorf("%s: %d more mappings, want at most %d", when, grown, most)
		}
	}
	for i := range all {
		all[i] = alloc(t, owner, 1)
		if err := peer.Get(1, keyOf(owner, all[i]), 0, contract.Host([]byte{0})); err != nil {
			t.Fatal(err)
		}
	}
	check("all allocated", 100+int64(len(all))*int64(pageSize)/granule)
	for i := 0; i < len(all); i += 2 {
		free(t, owner, all[i])
		all[i][0] = 1
	}
	check("every second freed", 400+2*mostFreedSpans)
	owner.heap.unmapFreed()
	check("at a limit on addresses", 400+2*mostFreedSpans)
	if fresh := alloc(t, owner, 1); owner.Free(all[len(all)-2]) == nil || fresh[0] != 0 {
		t.Error("a slice whose addresses are still mapped is not quite freed")
	}
	for i := 1; i < len(all); i += 2 {
		free(t, owner, all[i])
	}
	check("all freed", 400)
	if pages := holdingsOf(t, owner).filePages; pages > int64(pageSize) {
		t.Errorf("%d bytes of pages are left", pages)
	}
}

func TestViewsAreBoundedButNeverPulledAway(t *testing.T) {
	needsOwnMappings(t)
	links := open(t, 2)
	keys := make([][]byte, mostViews+50)
	for i := range keys {
		memory := alloc(t, links[1], granule)
		memory[0], keys[i] = byte(i), keyOf(links[1], memory)
	}
	var users sync.WaitGroup
	for _, among := range []int{1, 2, len(keys), len(keys)} {
		users.Go(func() {
			for turn := range keys {
				i := turn % among
				view, mapping, err := links[0].Map(1, keys[i], 1, contract.Buffer{})
				runtime.Gosched()
				if err != nil || view.Bytes()[0] != byte(i) {
					t.Errorf("allocation %d: %v", i, err)
					return
				}
				mapping.Unmap()
			}
		})
	}
	users.Wait()
	if n := links[0].views.count.Load(); n > mostViews {
		t.Errorf("%d views, want at most %d", n, mostViews)
	}
}

func TestAKeyNamesAnyByteOfAnyAllocation(t *testing.T) {
	for _, a := range []span{{0, pageSize}, {0, longestHeap}, {longestHeap - pageSize, longestHeap}, {1 << 32, 1 << 33}} {
		for _, offset := range []uint64{a.lo, a.lo + 1, a.hi - 1} {
			key := heapRef{a, offset}.appendTo(nil)
			if got, err := parseHeapRef(key); len(key) != allocKey || got != (heapRef{a, offset}) {
				t.Errorf("byte %d of %v has the key %x, which names %+v: %v", offset, a, key, got, err)
			}
		}
	}
}

func BenchmarkAllocAndFree(b *testing.B) {
	l := open(b, 2)[0]
	for b.Loop() {
		memory, err := l.Alloc(1 << 20)
		if err != nil {
			b.Fatal(err)
		}
		free(b, l, memory)
	}
}

func BenchmarkMapAndUnmap(b *testing.B) {
	links := open(b, 2)
	key := keyOf(links[1], alloc(b, links[1], 1<<20))
	for b.Loop() {
		_, mapping, err := links[0].Map(1, key, 1, contract.Buffer{})
		if err != nil {
			b.Fatal(err)
		}
		mapping.Unmap()
	}
}
