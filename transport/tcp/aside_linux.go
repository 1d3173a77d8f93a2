package tcp

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// The kernel tells a socket's epoll set of every arrival, and that set tells the gate, before
// the socket can be read: about 0.4 µs. Poll reads the connection last heard from in any case.
// So while the gate is shut, one that is heard again and again is set aside, out of the set.

// heard is for the engine's side, which has just read from c.
func (l *Link) heard(c *conn) {
	a := l.alarm
	if l.hot != c {
		a.recall()
		l.hot = c
	}
	if a.streak++; a.streak%asideAfter == 0 && !c.full && a.aside.Load() == nil {
		a.setAside(c)
	}
}

func (a *alarm) setAside(c *conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.opened.Load() && interest(a.sockets, unix.EPOLL_CTL_DEL, c.fd, 0, 0) == nil {
		a.aside.Store(c)
	}
}

// recall is putBack for the engine's side.
func (a *alarm) recall() {
	if a.streak = 0; a.aside.Load() != nil {
		a.mu.Lock()
		a.putBack()
		a.mu.Unlock()
	}
}

// putBack leaves no connection aside. It needs a.mu.
func (a *alarm) putBack() {
	c := a.aside.Load()
	if c == nil {
		return
	}
	if err := interest(a.sockets, unix.EPOLL_CTL_ADD, c.fd, unix.EPOLLIN, c.peer); err != nil {
		a.unwatched(c, err)
	}
	a.aside.Store(nil) // only now may the engine's side change its entry, or close it
}

// unwatched has Poll give up a connection that the kernel has no room to watch.
func (l *Link) unwatched(c *conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.post(event{peer: c.peer, conn: c, cause: fmt.Errorf("this rank can no longer watch the connection: %w", err)})
}
