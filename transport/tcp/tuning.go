package tcp

import "time"

// Sizes, in bytes unless they count something else.
const (
	// eagerLimit is where a round trip to match first no longer shows beside the transfer.
	eagerLimit = 512 << 10
	// swapLimit is the same where two ranks of a collective swap messages. Each is about to
	// receive, and the round trip would stop both.
	swapLimit = 1 << 20
	// bodyLimit makes the cost of a frame vanish, yet keeps a raw system call, which
	// the collector must wait for, near a millisecond.
	bodyLimit = 4 << 20
	// joinLimit is the longest body that is cheaper to copy behind its header than
	// to pass as a second vector.
	joinLimit = 8 << 10
	// gatherSize is how much of a strided body is packed at once. It stays in cache.
	gatherSize = 128 << 10
	// recordBatch is how many whole records one system call takes. They stay in cache, and the
	// peer opens one batch while the next is sealed.
	recordBatch = 8
	// readAhead takes many small frames in one call, and bounds the part of a large
	// body that is copied twice.
	readAhead = 64 << 10
	// pollBatch is the number of connections that one Poll serves.
	pollBatch = 64
	// fairTurns is how many polls in a row one busy connection may have to itself.
	fairTurns = 8
	// asideAfter is how many reads repay the two calls that take a connection out of
	// the epoll set and put it back.
	asideAfter = 16
	// asideLimit is where asking about each connection costs what epoll would.
	asideLimit = 16
	// maxAddresses keeps an endpoint under 1 KiB, and a race of them all within seconds.
	maxAddresses = 32
	// extraHandshakes is how many unproven connections may wait, beyond one for each rank.
	extraHandshakes = 64
	// dialTries is how often an address is tried that connects and then hangs up, as
	// a rank does that is flooded. Tries are counted, not timed, because this process
	// may be stopped in between.
	dialTries = 12
)

// Times.
const (
	// A rank must go without polling for shortestRest before arrivals wake it. Each look at that takes
	// its core for a moment, and holds up its peers, so the period doubles while the rank keeps polling.
	shortestRest = 3 * time.Millisecond
	longestRest  = 24 * time.Millisecond

	// dialStagger is an address's lead over the next: many round trips in a cluster.
	dialStagger = 50 * time.Millisecond
	// answerStagger is its lead once it has connected. It is then probably the right
	// one, and racing a busy peer would only use up descriptors.
	answerStagger = time.Second
	// dialTimeout allows five SYNs.
	dialTimeout = 20 * time.Second
	// refusalGrace is what the other addresses have left once one has refused, which
	// most likely means that the peer has closed. It allows one lost SYN.
	refusalGrace = 2 * time.Second
	// firstRetry doubles up to lastRetry between the tries of one address.
	firstRetry, lastRetry = 5 * time.Millisecond, 2 * time.Second

	// helloTimeout is how long a caller may be silent. A rank that was too slow calls again.
	helloTimeout = 10 * time.Second
	// proofTimeout follows a hello with the right MAC. The caller is then almost surely a rank, and
	// to make it start again would only add to the load that slows it.
	proofTimeout = 2 * time.Minute
	// evictionGrace lets a caller's first bytes be read before a flood can push it out.
	evictionGrace = 20 * time.Millisecond

	// silenceLimit is how long a host may leave packets unanswered. Two rounds of the
	// watchdog on top of it stay under the promised 30 s.
	silenceLimit = 20 * time.Second
	watchPeriod  = 2 * time.Second
	// An idle connection is probed after keepIdle, then every keepInterval until
	// silenceLimit.
	keepIdle, keepInterval = 10 * time.Second, 2 * time.Second
	// backoffLimit keeps the kernel probing a closed window often enough for the
	// watchdog. Its own limit is two minutes.
	backoffLimit = 4 * time.Second
	// exitGrace is how long the connection of a rank that has exited may stay open
	// and silent. It allows several retransmissions.
	exitGrace = 4 * time.Second

	// No event reports an acknowledgement, so Close looks for one at intervals that grow from
	// firstLinger to lastLinger.
	firstLinger, lastLinger = 100 * time.Microsecond, 20 * time.Millisecond
	// ackDelay is the longest that a kernel may put off an acknowledgement (RFC 9293, section 3.8.6.3).
	ackDelay = 500 * time.Millisecond
)
