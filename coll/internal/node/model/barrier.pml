/*
 * One barrier: Arrive, Wait, examine and withdraw in barrier.go, and the engine's sleep. Each
 * statement outside an atomic is one access to shared memory, in sequential
 * consistency, as Go's atomics give.
 *
 * The contexts of members 0 and 1 may end at any moment, and member 1 may die between any
 * two accesses.
 *
 * It shows that the members all pass or all fail, that none passes before all have
 * arrived, and that none waits for ever.
 *
 * Each FLAW_ macro breaks the protocol in one way, and must make the check fail.
 */

#define MEMBERS 3
#define MORTAL  1

/* In this order, as in barrier.go. */
#define PRESENT   0
#define CANCELLING 1
#define WITHDRAWN 2
#define ABSENT    3

byte flag[MEMBERS] = ABSENT;
bool asleep[MEMBERS], ended[MEMBERS];
bool gone;   /* Context.Absence of the mortal member */
bool broken; /* Context.Doom */
#define trouble (gone + broken)

/* What only the check looks at. */
bool killed, finished, passed, failed;

inline wakeAll() {
	asleep[0] = false; asleep[1] = false; asleep[2] = false
}

/* Looks at the flags one by one, and sets all if none is beyond worst. */
inline scan(worst) {
	all = flag[0] <= worst;
	all = all && flag[1] <= worst;
	all = all && flag[2] <= worst
}

/* Returns with all set if it has seen every member present, which is the first look. */
inline await() {
#ifdef FLAW_SLEEP_WITHOUT_A_LOOK
	scan(PRESENT);
	asleep[me] = true;
#else
	asleep[me] = true;
	scan(PRESENT);
#endif
	if
	:: atomic { all || trouble != watch || !asleep[me] -> asleep[me] = false }
	:: atomic { !all && heeding && ended[me] -> asleep[me] = false; error = true }
	fi
}

inline examine() {
	watch = trouble;
	if
	:: gone ->
#ifndef FLAW_THE_DEAD_STAY_CANCELLING
		atomic { flag[MORTAL] = (flag[MORTAL] == CANCELLING -> PRESENT : flag[MORTAL]) };
#endif
		error = flag[MORTAL] >= WITHDRAWN
	:: else
	fi;
	error = error || broken
}

active [MEMBERS] proctype member() {
	byte me = _pid, watch;
	bool all, error, heeding = true;
	{
		flag[me] = PRESENT;
		do
		:: await();
			if
			:: !error ->
#ifndef FLAW_NO_SECOND_LOOK
				if
				:: all -> scan(PRESENT)
				:: else
				fi;
#endif
				if
				:: all ->
					atomic { passed = true; assert(!failed && flag[0] != ABSENT && flag[1] != ABSENT && flag[2] != ABSENT) };
#ifndef FLAW_NO_WAKE
					wakeAll();
#endif
					break
				:: else -> examine()
				fi
			:: else
			fi;
			if
			:: error ->
#ifndef FLAW_NO_CANCELLING
				flag[me] = CANCELLING;
#endif
				scan(CANCELLING);
				if
				:: all -> atomic { flag[me] = PRESENT; heeding = false; error = false; all = false }
				:: else ->
					atomic { flag[me] = WITHDRAWN; failed = true; assert(!passed) };
					atomic { broken = true; wakeAll() };
					break
				fi
			:: else
			fi
		od
	} unless { me == MORTAL && killed };
	atomic { finished = finished || me == MORTAL; asleep[me] = false; watch = 0; all = false; error = false; heeding = false }
}

active [2] proctype context() {
	if
	:: skip
	:: ended[_pid - MEMBERS] = true
	fi
}

active proctype fate() {
	if
	:: skip
	:: killed = true; atomic { finished -> gone = true; wakeAll() }
	fi
}
