/* A model of the landing policy, for the spin model checker. `make test-spin` runs it.
 *
 * papabot.pml shows that the protocol is safe whatever the checks say. Here the checks tell the truth, apart from one
 * flaky failure, and the question is whether an agent is ever paid to redo sound work. There are three tasks. The
 * first attempt at task 0 may be broken, may change the tests, or both. A person may break the branch and fix it, and the coordinator may crash.
 *
 * With -DSHARED, all tasks change the same lines, and nothing is broken. Each of -DNO_FINGERPRINT, -DNO_SECOND_RUN,
 * -DNO_HEAD_CHECK, -DNO_GUARD and -DNO_TURNS takes one safeguard out, and spin must then find a fault.
 */

#define TASKS 3

mtype = { pending, running, success, approved };

/* A commit is the set of changes in it. */
#define WORK(t) (1 << (t))
#define ALL_WORK 7
#define BROKEN_WORK 8
#define BREAKAGE 16
#define FIX 32
/* With the work's own tests, the checks do not notice that the work is broken. */
#define CHANGED_TESTS 64
#define IS_RED(commit) (((commit) & BROKEN_WORK) || ((commit) & (BREAKAGE | FIX)) == BREAKAGE)

byte head;
bit flaked;

mtype status[TASKS] = pending;
byte base[TASKS], work[TASKS], conflicts[TASKS];
/* The commit that passed the checks before the task's review, or 0. */
byte stored_pass[TASKS];

#define RESOLVES(t) (conflicts[t] && (status[t] == running || status[t] == success))
#ifdef NO_TURNS
#define HAS_WAY(t) true
#else
#define HAS_WAY(t) (!RESOLVES(((t) + 1) % TASKS) && !RESOLVES(((t) + 2) % TASKS))
#endif

#ifdef SHARED
#define CONFLICTS(t) ((head & ALL_WORK) != base[t])
#else
#define CONFLICTS(t) false
#endif

/* One run of the checks. */
inline check(commit, passed) {
    if
    :: passed = !IS_RED(commit) || (((commit) & CHANGED_TESTS) && !IS_RED((commit) & ~BROKEN_WORK))
    :: !flaked -> flaked = 1; passed = 0
    fi
}

active [TASKS] proctype task() {
    bit passed, tried;
end:
    do
    :: atomic {
            status[_pid] == pending && (!conflicts[_pid] || HAS_WAY(_pid)) ->
            status[_pid] = running; stored_pass[_pid] = 0;
#ifdef SHARED
            base[_pid] = head & ALL_WORK; work[_pid] = WORK(_pid)
#else
            if
            :: work[_pid] = WORK(_pid)
            :: _pid == 0 && !tried -> work[_pid] = WORK(_pid) | BROKEN_WORK
            :: _pid == 0 && !tried -> work[_pid] = WORK(_pid) | BROKEN_WORK | CHANGED_TESTS
            :: _pid == 0 -> work[_pid] = WORK(_pid) | CHANGED_TESTS
            fi;
            tried = 1
#endif
        };
        atomic {
            if
            :: check(head | work[_pid], passed); stored_pass[_pid] = (passed -> head | work[_pid] : 0); passed = 0
            :: true                                             /* its pipeline has no review */
            fi;
            status[_pid] = success
        }
    od
}

#ifndef SHARED
active proctype person() {
end:
    head = head | BREAKAGE;
end_fix:
    head = head | FIX
}
#endif

/* The first entry of the train. `head_passed` is the result of a check of the bare head since its failures. */
bit on_train, passed, guarded, head_checked, head_passed;
byte t, parent, failures;

inline drop() {
    on_train = 0; passed = 0; guarded = 0; head_checked = 0; head_passed = 0; t = 0; parent = 0; failures = 0
}

#ifdef NO_FINGERPRINT
#define REUSABLE (stored_pass[t] != 0)
#else
#define REUSABLE (stored_pass[t] == (parent | work[t]))
#endif
#ifdef NO_SECOND_RUN
#define RUNS 1
#else
#define RUNS 2
#endif
#ifdef NO_HEAD_CHECK
#define HEAD_IS_CLEARED true
#else
#define HEAD_IS_CLEARED head_passed
#endif
#ifdef NO_GUARD
#define IS_GUARDED true
#else
#define IS_GUARDED (guarded || !(work[t] & CHANGED_TESTS))
#endif
#define IS_CURRENT (on_train && parent == head && HAS_WAY(t))

active proctype coordinator() {
end:
    do
    :: atomic {
            !on_train ->
            select(t : 0 .. 2);
            if
            :: status[t] != success || !HAS_WAY(t) -> drop()
            :: status[t] == success && HAS_WAY(t) && CONFLICTS(t) ->
                conflicts[t]++;
                assert(conflicts[t] == 1);                      /* P6: a conflict is resolved once */
                status[t] = pending; drop()
            :: else -> on_train = 1; parent = head; passed = REUSABLE
            fi
        }
    :: atomic { on_train && !passed && failures < RUNS -> check(parent | work[t], passed); failures = failures + !passed }
    :: atomic { on_train && failures == RUNS && !head_checked -> check(parent, head_passed); head_checked = 1 }
    :: atomic {
            IS_CURRENT && passed && !IS_GUARDED ->
            check((parent | work[t]) & ~CHANGED_TESTS, guarded);
            if
            :: guarded
            :: !guarded && !(work[t] & BROKEN_WORK) -> guarded = 1          /* the review approves */
            :: else -> status[t] = pending; drop()                          /* the review objects */
            fi
        }
    :: atomic {
            IS_CURRENT && passed && IS_GUARDED ->
            assert(!IS_RED(parent | work[t]));                  /* P2: green branch */
            head = (parent | work[t]) & ~CHANGED_TESTS; status[t] = approved; stored_pass[t] = 0; drop()
        }
    :: atomic {
            IS_CURRENT && failures == RUNS && HEAD_IS_CLEARED ->
            assert(work[t] & BROKEN_WORK);                      /* P6: only broken work goes back */
            status[t] = pending; drop()
        }
    :: atomic { on_train -> drop() }                            /* it waits for a red head, or is out of date */
    :: atomic { stored_pass[0] = 0; stored_pass[1] = 0; stored_pass[2] = 0; drop() }    /* a crash */
    od
}
