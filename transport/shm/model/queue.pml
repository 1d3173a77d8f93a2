/*
 * One rank's queue, with its sleep and wake protocol: queue_linux.go, link_linux.go and
 * departure_linux.go. Each statement outside an atomic is one access to
 * shared memory, in sequential consistency, as Go's atomics give.
 *
 * Two senders send three frames in all, of any urgency, through two cells. Sender 1 may
 * die between any two accesses. The receiver goes to sleep at any level, and polls only
 * when it arms or is rung.
 *
 * It shows that frames arrive whole, once and in order; that a death is reported, after
 * the dead rank's frames; and that when all is still, no sender waits for room and the
 * receiver sleeps on no frame that it asked to be woken for.
 *
 * Each FLAW_ macro breaks the protocol in one way, and must make the check fail.
 */

#define CELLS      2
#define HEAD_EVERY 2
#define FRAMES     (2 - me)
#define MORTAL     1
#define QUIET      1
#define URGENT     2

/* Shared memory. A flag and an intent hold a place plus 1. */
byte tail, head, pressing, level;
byte flag[CELLS], from[CELLS], body[CELLS], intent[2];
bool wanted, starved[2], dead;
bool bell, senderBell[2];

/* What only the check looks at. */
byte sent[2], got[2], asleepAt;
byte lastUrgent[2]; /* the number of a sender's last urgent frame */
bool finished[2], killed, reported;

#ifdef FLAW_DEATH_BEFORE_FRAMES
#define HORIZON 0
#else
#define HORIZON tail
#endif

#define filled(p) (flag[(p) % CELLS] == (p) + 1)

inline ring(urgency) {
	if
	:: atomic { level != 0 && urgency >= level -> level = 0 }; bell = true
	:: level == 0 || urgency < level
	fi
}

inline press(p) {
	atomic { pressing = (p > pressing -> p : pressing) }
}

inline plead() {
	starved[me] = true;
	wanted = true;
#ifndef FLAW_PLEA_NOT_PRESSING
	press(place);
#endif
	if
#ifndef FLAW_NO_SECOND_LOOK_AT_HEAD
	:: head != seen
#endif
	:: else -> ring(URGENT); atomic { senderBell[me] -> senderBell[me] = false }
	fi
}

inline claim() {
	do
	:: place = tail;
		if
		:: place - seen >= CELLS -> seen = head
		:: else
		fi;
		if
		:: place - seen >= CELLS -> intent[me] = 0; plead()
		:: else ->
			intent[me] = place + 1;
			if
			:: atomic { tail == place -> tail++ }; break
			:: tail != place
			fi
		fi
	od
}

inline publish() {
	atomic {
		flag[place % CELLS] = place + 1;
		sent[me]++;
		lastUrgent[me] = (urgency == URGENT -> sent[me] : lastUrgent[me])
	}
}

active [2] proctype sender() {
	byte me = _pid, place, seen, urgency, n;
	{
		do
		:: n == FRAMES -> break
		:: else ->
			claim();
			atomic { n++; if :: urgency = QUIET :: urgency = URGENT fi };
#ifdef FLAW_FLAG_BEFORE_BODY
			publish();
#endif
			atomic { from[place % CELLS] = me; body[place % CELLS] = n };
			if
			:: urgency == URGENT -> press(place)
			:: else
			fi;
#ifdef FLAW_RING_BEFORE_FLAG
			ring(urgency);
#endif
#ifndef FLAW_FLAG_BEFORE_BODY
			publish();
#endif
#ifndef FLAW_NO_RING_FOR_THOSE_BEHIND
			urgency = (pressing > place -> URGENT : urgency);
#endif
#ifndef FLAW_RING_BEFORE_FLAG
			ring(urgency);
#endif
			atomic { urgency = 0; place = 0 }
		od
	} unless { me == MORTAL && killed };
	atomic { finished[me] = true; place = 0; seen = 0; urgency = 0; n = 0 }
}

inline makeRoom() {
	head = next;
	if
	:: wanted ->
		wanted = false;
		atomic { senderBell[0] = senderBell[0] || starved[0]; starved[0] = false };
		atomic { senderBell[1] = senderBell[1] || starved[1]; starved[1] = false }
	:: else
	fi
}

inline drain() {
	do
	:: filled(next) ->
#ifdef FLAW_HEAD_BEFORE_READ
		head = next + 1;
#endif
		atomic {
			got[from[next % CELLS]]++;
			assert(body[next % CELLS] == got[from[next % CELLS]]);
			next++
		};
		if
		:: next % HEAD_EVERY == 0 -> makeRoom()
		:: else
		fi
	:: !filled(next) ->
		if
		:: !dead || reported -> break
		:: else
		fi;
		if
		:: !noticed -> atomic { noticed = true; horizon = HORIZON }
		:: else
		fi;
		if
		:: horizon <= next -> atomic { reported = true; horizon = 0; assert(got[MORTAL] == sent[MORTAL]) }
		:: else ->
			if
#ifndef FLAW_SKIP_THE_LIVING
			:: intent[1 - MORTAL] == next + 1 -> if :: filled(next) :: else -> break fi
#endif
			:: else -> if :: filled(next) :: else -> next++; makeRoom() fi
			fi
		fi
	od
}

active proctype receiver() {
	byte next, horizon;
	bool noticed;
	do
	::
#ifdef FLAW_ARM_AFTER_POLL
		drain();
#endif
		atomic { if :: asleepAt = QUIET :: asleepAt = URGENT fi; level = asleepAt };
#ifndef FLAW_ARM_AFTER_POLL
		drain();
#endif
end:		atomic { bell -> bell = false }
	od
}

/* Whoever finds a rank dead rings every bell, since it may have taken a level and not rung. */
active proctype fate() {
	if
	:: skip
	:: killed = true;
		finished[MORTAL] -> dead = true;
		bell = true;
		senderBell[1 - MORTAL] = true
	fi
}

#define served(s) (got[s] >= (asleepAt == QUIET -> sent[s] : lastUrgent[s]))

active proctype stillness() {
	timeout;
#ifndef FLAW_NO_WATCHER
	bell = dead && !reported;
	timeout;
#endif
	assert(finished[0] && finished[1] && served(0) && served(1) && reported == dead)
}
