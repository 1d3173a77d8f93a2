/* The MPI twin of bench/worker. It takes the same arguments, prints the same
 * lines and runs the same loops, function for function: change both together.
 * The arguments and the output are described in bench/internal/loop. */
#define _GNU_SOURCE
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

/* The reasons for these values are in bench/worker/tuning.go. */
enum {
	PERIOD = 1009,
	RANK_SHIFT = 37,
	WINDOW = 64,
	LEAD_NS = 20000,
	MIN_SAMPLES = 3,
	MAX_SAMPLES = 1 << 16,
	SAMPLES_PER_BUDGET = 8,
	WARM_CALLS = 256,
	WARM_BYTES = 64 << 20,
	LEAST_WARM_CALLS = 3,
	COMPUTE_STEPS = 20000000,
	IDLE_SECONDS = 1,
};

#define WORLD MPI_COMM_WORLD

static int rank, size;
static float *src, *dst, ramp[2 * PERIOD];
static int generation;
static int count; /* elements in the loop's size */
static int share; /* one rank's part of them */
static MPI_Request pending;
static volatile uint64_t sink = 1;

static void fail(const char *what, const char *detail) {
	fprintf(stderr, "rank %d: %s: %s\n", rank, what, detail);
	MPI_Abort(WORLD, 1);
	exit(1);
}

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

static int smaller(int a, int b) { return a < b ? a : b; }

/* Data */

static const float *pattern(int of, int from) {
	return ramp + (from + RANK_SHIFT * of + generation) % PERIOD;
}

static void rewrite(int n) {
	generation++;
	for (int i = 0; i < n; i += PERIOD)
		memcpy(src + i, pattern(rank, 0), smaller(PERIOD, n - i) * sizeof *src);
}

static bool repeats(const float *got, int n, const float *want) {
	for (int i = 0; i < n; i += PERIOD)
		if (memcmp(got + i, want, smaller(PERIOD, n - i) * sizeof *got))
			return false;
	return true;
}

static bool holds_sum(int n, int from) {
	float want[PERIOD] = {0};
	for (int r = 0; r < size; r++)
		for (int i = 0; i < PERIOD; i++)
			want[i] += pattern(r, from)[i];
	return repeats(dst, n, want);
}

static bool holds_shares(int from) {
	for (int r = 0; r < size; r++)
		if (!repeats(dst + r * share, share, pattern(r, from)))
			return false;
	return true;
}

/* Operations */

static void pingpong(void) {
	if (rank == 0)
		MPI_Send(src, count, MPI_FLOAT, 1, 0, WORLD);
	MPI_Recv(dst, count, MPI_FLOAT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
	if (rank == 1)
		MPI_Send(src, count, MPI_FLOAT, 0, 0, WORLD);
}

static void rate(void) {
	MPI_Request requests[WINDOW];
	MPI_Status *volatile ignore = MPI_STATUSES_IGNORE; /* or gcc takes it for an empty array */
	for (int i = 0; i < WINDOW; i++)
		if (rank == 0)
			MPI_Isend(src + i * count, count, MPI_FLOAT, 1, 0, WORLD, &requests[i]);
		else
			MPI_Irecv(dst + i * count, count, MPI_FLOAT, 0, 0, WORLD, &requests[i]);
	MPI_Waitall(WINDOW, requests, ignore);
	if (rank == 0)
		MPI_Recv(dst, 0, MPI_FLOAT, 1, 1, WORLD, MPI_STATUS_IGNORE);
	else
		MPI_Send(src, 0, MPI_FLOAT, 0, 1, WORLD);
}

static void barrier(void) { MPI_Barrier(WORLD); }
static void allreduce(void) { MPI_Allreduce(src, dst, count, MPI_FLOAT, MPI_SUM, WORLD); }
static void bcast(void) { MPI_Bcast(rank == 0 ? src : dst, count, MPI_FLOAT, 0, WORLD); }
static void reduce(void) { MPI_Reduce(src, dst, count, MPI_FLOAT, MPI_SUM, 0, WORLD); }
static void allgather(void) { MPI_Allgather(src, share, MPI_FLOAT, dst, share, MPI_FLOAT, WORLD); }
static void alltoall(void) { MPI_Alltoall(src, share, MPI_FLOAT, dst, share, MPI_FLOAT, WORLD); }
static void reducescatter(void) { MPI_Reduce_scatter_block(src, dst, share, MPI_FLOAT, MPI_SUM, WORLD); }
static void copy(void) { memcpy(dst, src, count * sizeof *src); }

static void compute(void) {
	uint64_t x = sink;
	for (int i = 0; i < COMPUTE_STEPS; i++)
		x = x * x + 1;
	sink = x;
}

static void isend(void) {
	if (rank == 0) {
		MPI_Isend(src, count, MPI_FLOAT, 1, 0, WORLD, &pending);
		MPI_Wait(&pending, MPI_STATUS_IGNORE);
	} else {
		MPI_Irecv(dst, count, MPI_FLOAT, 0, 0, WORLD, &pending);
	}
}

static void compute_then_wait(void) {
	if (rank == 1) {
		compute();
		MPI_Wait(&pending, MPI_STATUS_IGNORE);
	}
}

static void overlap(void) {
	MPI_Iallreduce(src, dst, count, MPI_FLOAT, MPI_SUM, WORLD, &pending);
	compute();
	MPI_Wait(&pending, MPI_STATUS_IGNORE);
}

static bool from_partner(void) { return repeats(dst, count, pattern(1 - rank, 0)); }
static bool from_self(void) { return repeats(dst, count, pattern(rank, 0)); }
static bool from_root(void) { return rank == 0 || repeats(dst, count, pattern(0, 0)); }
static bool window_from_root(void) { return rank == 0 || repeats(dst, WINDOW * count, pattern(0, 0)); }
static bool summed(void) { return holds_sum(count, 0); }
static bool summed_at_root(void) { return rank != 0 || summed(); }
static bool share_summed(void) { return holds_sum(share, rank * share); }
static bool gathered(void) { return holds_shares(0); }
static bool exchanged(void) { return holds_shares(rank * share); }

static const struct op {
	const char *name;
	void (*call)(void);
	bool (*correct)(void);
	int messages;
	bool pair, stepped;
	void (*after)(void);
} ops[] = {
	{.name = "pingpong", pingpong, from_partner, .messages = 2, .pair = true},
	{.name = "rate", rate, window_from_root, .messages = WINDOW, .pair = true},
	{.name = "barrier", barrier},
	{.name = "allreduce", allreduce, summed},
	{.name = "bcast", bcast, from_root, .stepped = true},
	{.name = "reduce", reduce, summed_at_root, .stepped = true},
	{.name = "allgather", allgather, gathered},
	{.name = "alltoall", alltoall, exchanged},
	{.name = "reducescatter", reducescatter, share_summed},
	{.name = "copy", copy, from_self},
	{.name = "compute", compute, .stepped = true},
	{.name = "isend", isend, from_root, .pair = true, .stepped = true, .after = compute_then_wait},
	{.name = "overlap", overlap, summed, .stepped = true},
};

/* Measuring */

struct loop {
	const struct op *op;
	char metric[16];
	int bytes, rewrite, span;
	int64_t budget;
};

static int64_t last_end; /* of the latest sample, the same on every rank */

static int64_t sample(const struct loop *l, int calls) {
	if (l->rewrite)
		rewrite(l->span);
	MPI_Barrier(WORLD);
	int64_t mine = now(), met;
	MPI_Allreduce(&mine, &met, 1, MPI_INT64_T, MPI_MAX, WORLD);
	int64_t began;
	while ((began = now()) < met + LEAD_NS)
		;
	for (int i = 0; i < calls; i++)
		l->op->call();
	int64_t stamps[2] = {-began, now()}, extremes[2];
	if (l->op->after)
		l->op->after();
	MPI_Allreduce(stamps, extremes, 2, MPI_INT64_T, MPI_MAX, WORLD);
	last_end = extremes[1];
	return extremes[0] + extremes[1];
}

static int ascending(const void *a, const void *b) {
	int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
	return (x > y) - (x < y);
}

/* Returns the time of its last call. It ends early if even its fastest took the whole budget. */
static int64_t warm_up(const struct loop *l) {
	int64_t took = sample(l, 1), fastest = took;
	for (int i = 1; i < WARM_CALLS && (i + 1L) * l->bytes <= WARM_BYTES && (i < LEAST_WARM_CALLS || fastest < l->budget); i++) {
		took = sample(l, 1);
		fastest = took < fastest ? took : fastest;
	}
	return took;
}

static double timing(const struct loop *l, double quantile, bool stepped) {
	static int64_t samples[MAX_SAMPLES];
	int64_t took = warm_up(l);
	int64_t deadline = last_end + l->budget;
	int calls = 1, n = 0;
	while (!stepped && 2 * took < l->budget / SAMPLES_PER_BUDGET)
		took = sample(l, calls *= 2);
	while (n < MIN_SAMPLES || (last_end < deadline && n < MAX_SAMPLES))
		samples[n++] = sample(l, calls);
	qsort(samples, n, sizeof *samples, ascending);
	return (double)samples[(int)(quantile * n)] / calls / (l->op->messages ? l->op->messages : 1);
}

static double cpu_ns(void) {
	struct rusage u;
	getrusage(RUSAGE_SELF, &u);
	return (u.ru_utime.tv_sec + u.ru_stime.tv_sec) * 1e9 + (u.ru_utime.tv_usec + u.ru_stime.tv_usec) * 1e3;
}

static double idle(const struct loop *l) {
	MPI_Barrier(WORLD);
	double began = now(), used = cpu_ns(), most;
	if (rank == 0)
		nanosleep(&(struct timespec){.tv_sec = IDLE_SECONDS}, NULL);
	l->op->call();
	double percent = rank == 0 ? 0 : 100 * (cpu_ns() - used) / (now() - began);
	MPI_Allreduce(&percent, &most, 1, MPI_DOUBLE, MPI_MAX, WORLD);
	return most;
}

static double memory(const struct loop *l) {
	sample(l, MIN_SAMPLES);
	FILE *f = fopen("/proc/self/smaps_rollup", "r");
	char line[256];
	double kib = 0, total;
	while (f && fgets(line, sizeof line, f) && sscanf(line, "Pss: %lf", &kib) != 1)
		;
	if (kib == 0)
		fail("/proc/self/smaps_rollup", "no Pss line can be read");
	fclose(f);
	MPI_Allreduce(&kib, &total, 1, MPI_DOUBLE, MPI_SUM, WORLD);
	return total * 1024 / size;
}

static double measure(const struct loop *l) {
	if (!strcmp(l->metric, "time"))
		return timing(l, 0.5, l->op->stepped || l->rewrite);
	if (!strcmp(l->metric, "tail"))
		return timing(l, 0.99, true);
	if (!strcmp(l->metric, "idle"))
		return idle(l);
	if (strcmp(l->metric, "memory"))
		fail(l->metric, "no such metric");
	return memory(l);
}

/* Reads a loop, and sets count and share for it. */
static struct loop parse(const char *text) {
	struct loop l = {0};
	char name[16];
	int alloc, micros;
	if (sscanf(text, "%15[^:]:%15[^:]:%9d:%1d:%1d:%9d", name, l.metric, &l.bytes, &alloc, &l.rewrite, &micros) != 6 ||
	    l.bytes < 0 || alloc)
		fail(text, "want OP:METRIC:BYTES:0:REWRITE:MICROSECONDS");
	for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
		if (!strcmp(ops[i].name, name))
			l.op = &ops[i];
	if (!l.op || (l.op->pair && size != 2))
		fail(text, "no such operation for this number of ranks");
	l.budget = micros * INT64_C(1000);
	count = l.bytes / sizeof *src;
	share = count < size ? 1 : count / size;
	l.span = l.op->call == rate ? WINDOW * count : count;
	if (l.span < size)
		l.span = size;
	return l;
}

static float *touched(int n) {
	void *p = NULL;
	if (posix_memalign(&p, 8192, n * sizeof(float)))
		fail("posix_memalign", "out of memory");
	return memset(p, 1, n * sizeof(float));
}

int main(int argc, char **argv) {
	prctl(PR_SET_PDEATHSIG, SIGKILL); /* a job that is cut off must not spin on under the next */
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	setvbuf(stdout, NULL, _IOLBF, 0);

	int longest = 1;
	for (int i = 1; i < argc; i++) {
		int span = parse(argv[i]).span;
		longest = span > longest ? span : longest;
	}
	src = touched(longest);
	dst = touched(longest);
	for (int i = 0; i < 2 * PERIOD; i++)
		ramp[i] = i % PERIOD;
	MPI_Barrier(WORLD);
	if (rank == 0)
		printf("ready %d mpi\n", size);

	for (int i = 1; i < argc; i++) {
		struct loop l = parse(argv[i]);
		rewrite(l.span);
		memset(dst, 0xff, l.span * sizeof *dst);
		double value = measure(&l);
		if (l.op->correct && !l.op->correct())
			fail(argv[i], "wrong result");
		MPI_Barrier(WORLD); /* no rank has found a wrong result */
		if (rank == 0)
			printf("result %s %.17g\n", argv[i], value);
	}
	MPI_Finalize();
	return 0;
}
