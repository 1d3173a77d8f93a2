package engine

import (
	"context"
	"runtime"
	"time"

	"github.com/gorun/gorun/internal/vec"
)

// Pace says how a rank shares its processor, which decides how it waits.
type Pace uint8

const (
	// Dedicated is a rank with a core of its own.
	Dedicated Pace = iota
	// Oversubscribed is a process that shares its core with other ranks.
	Oversubscribed
	// Goroutine is a rank among others in one process.
	Goroutine
)

// BarrierSpins is how often a barrier should look for its members before it calls Await.
func (e *Engine) BarrierSpins() int {
	if e.config.Pace == Dedicated {
		return barrierSpins
	}
	return 0
}

// BarrierYields is how often one should then call Yield and look again, where ranks share cores.
func (e *Engine) BarrierYields() int {
	if e.config.Pace == Oversubscribed {
		return barrierYields
	}
	return 0
}

// HasSpareCore reports whether a goroutine can work beside the program without taking its core.
func (e *Engine) HasSpareCore() bool { return e.config.Pace == Dedicated && e.spareCore }

// pacer spaces the polls of one wait. It needs no lock.
type pacer struct {
	engine         *Engine
	ctx            context.Context
	shared         bool // other goroutines have waited lately, and may be about to run
	steps          int
	start          time.Duration
	elapsed, given time.Duration // since start; when other goroutines last had a turn
}

var epoch = time.Now()

// until spins until the engine should be polled for w, and reports false if w should then park.
func (p *pacer) until(w *waiter) bool {
	for {
		elapsed := p.elapsed
		if !p.step() {
			return false
		}
		if w.seemsReached() || w.runsTasks || p.engine.ready() || p.elapsed/sweepEvery != elapsed/sweepEvery {
			return true
		}
	}
}

// step lets a moment pass, and reports false if the wait should stop spinning.
func (p *pacer) step() bool {
	p.steps++
	pace := p.engine.config.Pace
	switch {
	case pace == Goroutine:
		runtime.Gosched()
		return p.steps < mostYields && p.ctx.Err() == nil
	case p.shared || p.engine.company.Load():
		runtime.Gosched()
		Yield()
	case pace == Oversubscribed || p.elapsed >= spinTime:
		Yield()
	case p.steps%pauseEvery != 0:
		return true
	default:
		vec.Pause()
		if p.steps%clockEvery != 0 {
			return true
		}
	}
	now := time.Since(epoch)
	if p.start == 0 {
		p.start = now
	}
	p.elapsed = now - p.start
	if p.elapsed-p.given >= goschedEvery {
		p.given = p.elapsed
		runtime.Gosched()
	}
	if pace == Oversubscribed {
		return p.steps < mostYields && p.elapsed < oversubscribedTime && p.ctx.Err() == nil
	}
	return p.elapsed < yieldTime && p.ctx.Err() == nil
}
