package coll

import "context"

// allgather fills buf on every member. Member i has the bytes from start(i) up to
// start(i+1).
func (p party) allgather(ctx context.Context, buf []byte, start func(member int) int) error {
	return p.allgatherFrom(ctx, buf, 0, start)
}

// allgatherFrom is allgather with the blocks numbered from the member first. In each
// round a member doubles what it has, so it receives each byte once.
func (p party) allgatherFrom(ctx context.Context, buf []byte, first int, start func(i int) int) error {
	n, own := len(p.ranks), p.fromRoot(first)
	blocks := func(i, count int) (head, wrapped []byte) {
		i %= n
		return buf[start(i):start(min(i+count, n))], buf[:start(max(i+count-n, 0))]
	}
	for have := 1; have < n; have *= 2 {
		count := min(have, n-have)
		head, wrapped := blocks(own, count)
		p.send(p.at(-have), head)
		p.send(p.at(-have), wrapped)
		head, wrapped = blocks(own+have, count)
		p.receive(p.at(have), head)
		p.receive(p.at(have), wrapped)
		if err := p.exchange(ctx); err != nil {
			return err
		}
	}
	return nil
}
