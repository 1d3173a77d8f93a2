package spare

// Stack gives a new goroutine the stack that a collective needs. Growing one costs time for each frame
// on it, so that is far cheaper at the start than in the middle of a call.
func Stack() { enter(false) }

// enter has a large frame, which it need not touch.
//
//go:noinline
func enter(use bool) {
	if use {
		var room [6 << 10]byte
		keep(room[:])
	}
}

//go:noinline
func keep([]byte) {}
