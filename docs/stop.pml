/*
 * A model of the stop, for the model checker spin. stop.md says how to run it.
 *
 * One chain may reach one verifier, which starts at URL 0 and may be moved to URL 1.
 * Processes do not affect each other, so there is one, which serves either URL.
 * Any step may be late, and any message lost.
 *
 * Define one of these to break a rule, and spin finds a breach:
 *   ROWS_ALONE   a stop lasts only until the end that the database knows
 *   ORPHANS      a hop does not need its parent's row
 *   SKIP_MOVED   a stop skips other audiences even just after a move
 *   LOG_FIRST    a sync reads the log before it commits its row
 *   SHORT_WAIT   a stop gives up on a process before its lease has ended
 */

#define LEASE  2
#define LIFE   2 /* of a token */
#define MARGIN 1 /* how slow a verifier's clock may be */
#define ENDS   6 /* when the delegation ends */
#define TOKENS_LAST (LIFE + MARGIN)

#define MAX(x, y) ((x) > (y) -> (x) : (y))
#define MIN(x, y) ((x) < (y) -> (x) : (y))

#ifdef ORPHANS
#define PARENT_KNOWN true
#else
#define PARENT_KNOWN row
#endif
#ifdef SHORT_WAIT
#define PATIENCE (LEASE - 1)
#else
#define PATIENCE LEASE
#endif

byte now = 1;

/* The database. */
bit url;
byte skipsFrom; /* after a move */
bool row = true, childRow;
bool stopped, concerned;
byte until, carried; /* the entry's end for the authority, and for verifiers */
bool present, acknowledged; /* the process's row */
byte beat;

/* The process. */
bit serves;
byte leaseEnds;
bool applied;

byte expires; /* of the agent's last token for the process's URL: it keeps them all */
bool final;   /* the stop has reported success */

#define REFUSED (stopped && until + MARGIN > now)
/* The process gets the entry only if concerned, forgets it as early as it may, and takes a token as late. */
#define HOLDS   (applied && concerned && carried + MARGIN > now)
#define ADMITS  (now < leaseEnds && !HOLDS && expires + MARGIN > now)

/* Each step is one transaction, which no stop overlaps. */
proctype world() {
	do
	:: atomic { now < ENDS + MARGIN -> now++ }
	:: atomic { (row || childRow) && !REFUSED && now < ENDS -> /* a renewal */
		assert(!final); expires = (url == serves -> MIN(now + LIFE, ENDS) : expires) }
	:: atomic { PARENT_KNOWN && !REFUSED && expires > now -> assert(!final); childRow = true } /* a hop */
	:: atomic { row && !stopped -> row = false; childRow = false } /* a failover */
	:: atomic { url == 0 -> url = 1; skipsFrom = now + TOKENS_LAST + 1 } /* a move */
	:: atomic { present && now >= beat + LEASE -> present = false; acknowledged = false; beat = 0 } /* the janitor */
	:: atomic { final && ADMITS -> assert(false) }
	od
}

proctype stop() {
	byte began;
	atomic {
		stopped = true; began = now;
		until = (row -> ENDS : 0);
#ifndef ROWS_ALONE
		until = MAX(until, now + TOKENS_LAST);
#endif
		carried = MIN(until, now + TOKENS_LAST);
		concerned = !row || url == serves;
#ifndef SKIP_MOVED
		concerned = concerned || now < skipsFrom
#endif
	}
	atomic { !concerned || !present || acknowledged || now >= began + PATIENCE -> final = true }
}

#define COMMIT_ROW present = true; acknowledged = applied; beat = now
#define READ_LOG   entry = stopped

/* A request that arrives at once gives the longest lease. */
proctype verifier() {
	bool entry;
	byte asked;
	do
#ifdef LOG_FIRST
	:: atomic { asked = now; READ_LOG }; atomic { COMMIT_ROW };
#else
	:: atomic { asked = now; COMMIT_ROW }; READ_LOG;
#endif
		atomic {
			if
			:: skip /* the reply is lost */
			:: applied = entry; leaseEnds = asked + LEASE
			fi;
			asked = 0; entry = false
		}
	od
}

init {
	atomic {
		if
		:: serves = 0
		:: serves = 1
		fi;
		run world(); run stop(); run verifier()
	}
}
