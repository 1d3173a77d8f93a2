package contest

import (
	"math/rand/v2"
	"testing"
	"time"
)

const length = 64 << 10

// play makes calls that take what cost says, and returns their time and the kernel's count.
func play(c *Contest, calls int, cost func(kernel bool) time.Duration) (total time.Duration, byKernel int) {
	for range calls {
		took := cost(c.Bypass)
		if total += took; c.Bypass {
			byKernel++
		}
		if c.Timed() {
			c.Note(took, length)
		} else {
			c.Pass()
		}
	}
	return total, byKernel
}

func steady(kernel, shared time.Duration) func(bool) time.Duration {
	return func(byKernel bool) time.Duration {
		if byKernel {
			return kernel
		}
		return shared
	}
}

func TestTheFasterWayWinsAndChallengesCostLittle(t *testing.T) {
	const calls = 200_000
	for _, fast := range []time.Duration{2 * time.Microsecond, 5 * time.Millisecond} {
		for _, times := range []float64{1.1, 1.4, 2, 5, 15} {
			for _, warm := range []int{1, 32, 129} {
				for _, first := range []bool{false, true} {
					slow := time.Duration(float64(fast) * times)
					for _, cost := range []func(bool) time.Duration{steady(fast, slow), steady(slow, fast)} {
						c := New(first, warm, warm)
						play(c, 1000, cost)
						if total, _ := play(c, calls, cost); total > calls*fast*101/100 {
							t.Errorf("%v against %v, warm after %d, kernel first %v: %v a call", cost(true), cost(false), warm, first, total/calls)
						}
					}
				}
			}
		}
	}
}

func TestAHolderThatFallsBehindIsSoonReplaced(t *testing.T) {
	const us = time.Microsecond
	for change, costs := range map[string][2]func(bool) time.Duration{
		"it slows":                 {steady(50*us, 70*us), steady(90*us, 70*us)},
		"the other way gains more": {steady(70*us, 130*us), steady(52*us, 36*us)},
	} {
		for before := 10_000; before < 10_100; before++ {
			c := New(true, 16, 16)
			play(c, before, costs[0])
			if _, byKernel := play(c, 100, costs[1]); byKernel > 4*Heat {
				t.Fatalf("%s after %d calls: the kernel made %d more once it was slower", change, before, byKernel)
			}
		}
	}
}

func TestAnUnsteadyMachineCausesFewChallenges(t *testing.T) {
	const calls, us = 200_000, time.Microsecond
	random, load := rand.New(rand.NewPCG(5, 6)), 1.0
	_, byKernel := play(New(false, 16, 16), calls, func(kernel bool) time.Duration {
		if random.IntN(50) == 0 {
			load = 1 + random.Float64()/2
		}
		return time.Duration(load * float64(steady(80*us, 50*us)(kernel)))
	})
	if byKernel > calls*2/100 {
		t.Errorf("the slower way made %d of %d calls", byKernel, calls)
	}
}

func TestARivalThatImprovesIsFoundOut(t *testing.T) {
	const us = time.Microsecond
	c := New(false, 16, 16)
	play(c, 10_000, steady(90*us, 70*us))
	if _, byKernel := play(c, 10_000, steady(50*us, 70*us)); byKernel < 8000 {
		t.Errorf("the kernel made only %d of the calls after it became faster", byKernel)
	}
}

func TestSharedMemoryIsNotJudgedByItsPageFaults(t *testing.T) {
	const warm, us = 20, time.Microsecond
	for _, first := range []bool{false, true} {
		faults := warm
		_, byKernel := play(New(first, warm, 1), 200, func(kernel bool) time.Duration {
			if kernel {
				return 10 * us
			}
			if faults--; faults >= 0 {
				return 100 * us
			}
			return 5 * us
		})
		if byKernel > 8*Heat {
			t.Errorf("kernel first %v: it made %d calls", first, byKernel)
		}
	}
}

func TestTheKernelIsNotJudgedByItsFirstPinnings(t *testing.T) {
	const us = time.Microsecond
	for shared, kernel := range map[time.Duration][]time.Duration{
		4000 * us: {4000 * us, 5500 * us, 3300 * us},
		212 * us:  {1200 * us, 620 * us, 250 * us, 215 * us, 240 * us, 207 * us, 190 * us},
	} {
		c, calls := New(false, 1, min(int(time.Millisecond/shared)+1, 3)), 0
		play(c, 30, func(byKernel bool) time.Duration {
			if !byKernel {
				return shared
			}
			calls++
			return kernel[min(calls, len(kernel))-1]
		})
		if !c.Bypass {
			t.Errorf("the kernel lost to %v after %d calls of %v", shared, calls, kernel)
		}
	}
}

func TestSharedMemoryThatHasGoneColdIsNotWrittenOff(t *testing.T) {
	const warm, us = 32, time.Microsecond
	for _, coldly := range []time.Duration{30 * us, 60 * us} {
		for before := 5000; before < 5040; before++ {
			c, cold := New(false, warm, warm), warm
			play(c, before, steady(25*us, 15*us))
			_, byKernel := play(c, 400, func(kernel bool) time.Duration {
				if !kernel && cold > 0 {
					cold--
					return coldly
				}
				return steady(25*us, 15*us)(kernel)
			})
			if byKernel > 6*Heat {
				t.Fatalf("%v when cold, after %d calls: the kernel made %d", coldly, before, byKernel)
			}
		}
	}
}

func TestInterruptionsDoNotDecide(t *testing.T) {
	const calls, us = 100_000, time.Microsecond
	random := rand.New(rand.NewPCG(1, 2))
	_, byKernel := play(New(true, 16, 16), calls, func(kernel bool) time.Duration {
		took := steady(50*us, 70*us)(kernel) + time.Duration(random.Int64N(int64(5*us)))
		if random.IntN(100) == 0 {
			took += 4 * time.Millisecond
		}
		return took
	})
	if byKernel < calls*97/100 {
		t.Errorf("the faster way made only %d of %d calls", byKernel, calls)
	}
}

func TestALongChallengeThatIsClearlyLostEndsEarly(t *testing.T) {
	const us = time.Microsecond
	for _, c := range []struct {
		kernel, shared time.Duration
		want           int
	}{{3000 * us, 2000 * us, 2}, {2200 * us, 2000 * us, 1 + Heat}, {30 * us, 20 * us, 1 + Heat}} {
		if _, byKernel := play(New(false, 1, 1), 20, steady(c.kernel, c.shared)); byKernel != pinnings+c.want {
			t.Errorf("%v against %v: the kernel's first challenge took %d calls, not %d", c.kernel, c.shared, byKernel, pinnings+c.want)
		}
	}
}

// Ranks pool their times only after a batch, and rely on this.
func TestNothingChangesWithinABatch(t *testing.T) {
	random, c := rand.New(rand.NewPCG(3, 4)), New(true, 3, 3)
	for range 10_000 {
		for !c.Timed() {
			c.Pass()
		}
		way := c.Bypass
		if c.Batch() < 1 || c.Batch() > Heat {
			t.Fatalf("a batch of %d: %+v", c.Batch(), c)
		}
		for call := range c.Batch() {
			if !c.Timed() || c.Bypass != way {
				t.Fatalf("before call %d of a batch: %+v", call, c)
			}
			c.Note(time.Duration(random.Int64N(1<<random.IntN(40)))-1, length) // a clock may be set back
		}
		if c.rest < 0 {
			t.Fatalf("it will never be timed again: %+v", c)
		}
	}
}
