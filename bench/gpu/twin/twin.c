// The twin of ../measure.go, for a CUDA-aware MPI. Its arguments are the seconds
// to spend on a case, then the cases as WORK:BYTES. For each case, rank 0 prints
// a line: the word "result", the case, and the microseconds of one call.
#include <cuda.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_CALLS = 2, MIN_CALLS = 3, MAX_CALLS = 20000, THREADS = 256, PERIOD = 251 };

// bump adds one to each of n floats.
static const char bump_ptx[] =
	".version 7.0\n.target sm_52\n.address_size 64\n"
	".visible .entry bump(.param .u64 x, .param .u32 n) {\n"
	"  .reg .pred past; .reg .u32 i, a, b; .reg .u64 p; .reg .f32 v;\n"
	"  mov.u32 i, %tid.x; mov.u32 a, %ctaid.x; mov.u32 b, %ntid.x; mad.lo.u32 i, a, b, i;\n"
	"  ld.param.u32 a, [n]; setp.ge.u32 past, i, a; @past ret;\n"
	"  ld.param.u64 p, [x]; mad.wide.u32 p, i, 4, p;\n"
	"  ld.f32 v, [p]; add.f32 v, v, 0f3F800000; st.f32 [p], v; ret;\n"
	"}\n";

static int rank, size;
static CUfunction bump;

static void fail(const char *what, const char *why) {
	fprintf(stderr, "rank %d: %s: %s\n", rank, what, why);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void must(CUresult result, const char *call) {
	const char *why = "unknown error";
	if (result != CUDA_SUCCESS) cuGetErrorString(result, &why), fail(call, why);
}
#define MUST(call) must(call, #call)

struct trial {
	int send, kernel; // otherwise a plain allreduce
	int n, bumps;
	CUdeviceptr src, dst;
};

static void call(struct trial *t) {
	void *src = (void *)t->src, *dst = (void *)t->dst;
	if (t->kernel) {
		MUST(cuLaunchKernel(bump, (t->n + THREADS - 1) / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&t->src, &t->n}, NULL));
		MUST(cuStreamSynchronize(NULL));
		t->bumps++;
	}
	if (!t->send) {
		MPI_Allreduce(src, dst, t->n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
		return;
	}
	if (rank == 0) MPI_Send(src, t->n, MPI_FLOAT, 1, 0, MPI_COMM_WORLD);
	if (rank <= 1) MPI_Recv(dst, t->n, MPI_FLOAT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank == 1) MPI_Send(src, t->n, MPI_FLOAT, 0, 0, MPI_COMM_WORLD);
}

// timed returns the seconds that a call takes the slowest rank.
static double timed(struct trial *t, int calls) {
	MPI_Barrier(MPI_COMM_WORLD);
	double began = MPI_Wtime();
	for (int i = 0; i < calls; i++) call(t);
	double each = (MPI_Wtime() - began) / calls;
	MPI_Allreduce(MPI_IN_PLACE, &each, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	return each;
}

static void measure(const char *name, double seconds) {
	char work[32];
	size_t bytes;
	if (sscanf(name, "%31[^:]:%zu", work, &bytes) != 2) fail(name, "a case is WORK:BYTES");
	struct trial t = {.send = !strcmp(work, "send"), .kernel = !strcmp(work, "step"), .n = bytes / sizeof(float)};
	if (!t.send && !t.kernel && strcmp(work, "allreduce")) fail(name, "no such work");
	float *host = malloc(bytes);
	for (int i = 0; i < t.n; i++) host[i] = i % PERIOD + rank;
	MUST(cuMemAlloc(&t.src, bytes));
	MUST(cuMemAlloc(&t.dst, bytes));
	MUST(cuMemcpyHtoD(t.src, host, bytes));
	MUST(cuCtxSynchronize());

	timed(&t, 1);
	double calls = seconds / timed(&t, WARM_CALLS);
	MUST(cuMemsetD8(t.dst, 0xff, bytes));
	MUST(cuCtxSynchronize());
	double each = timed(&t, calls < MIN_CALLS ? MIN_CALLS : calls > MAX_CALLS ? MAX_CALLS : calls);

	MUST(cuMemcpyDtoH(host, t.dst, bytes));
	for (int i = 0; i < t.n && (!t.send || rank <= 1); i++) {
		int want = t.send ? i % PERIOD + 1 - rank : size * (i % PERIOD + t.bumps) + size * (size - 1) / 2;
		if (host[i] != want) fail(name, "wrong result");
	}
	if (rank == 0) printf("result %s %g\n", name, each * 1e6 / (t.send ? 2 : 1)), fflush(stdout);
	MPI_Barrier(MPI_COMM_WORLD);
	MUST(cuMemFree(t.src));
	MUST(cuMemFree(t.dst));
	free(host);
}

// launch_time returns the seconds of the least that a call can do on the GPU: to
// launch one small kernel and wait for it.
static double launch_time(void) {
	enum { LAUNCHES = 2000 };
	CUdeviceptr x;
	int n = THREADS;
	MUST(cuMemAlloc(&x, n * sizeof(float)));
	double began = 0;
	for (int i = -LAUNCHES; i < LAUNCHES; i++) {
		if (i == 0) began = MPI_Wtime();
		MUST(cuLaunchKernel(bump, 1, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&x, &n}, NULL));
		MUST(cuStreamSynchronize(NULL));
	}
	double each = (MPI_Wtime() - began) / LAUNCHES;
	MUST(cuMemFree(x));
	return each;
}

int main(int argc, char **argv) {
	// Open MPI looks for the CUDA context as it starts, so the device is chosen first.
	const char *local = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
	int devices;
	CUcontext context;
	if (cuInit(0) || cuDeviceGetCount(&devices) || cuDevicePrimaryCtxRetain(&context, (local ? atoi(local) : 0) % devices) ||
		cuCtxSetCurrent(context)) {
		fputs("CUDA finds no usable device\n", stderr);
		return 1;
	}
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc < 3 || size < 2) fail("usage", "mpirun -n RANKS twin SECONDS WORK:BYTES..., with at least 2 ranks");
	CUmodule module;
	MUST(cuModuleLoadData(&module, bump_ptx));
	MUST(cuModuleGetFunction(&bump, module, "bump"));
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0) {
		printf("launch %g\n", launch_time() * 1e6);
		char version[MPI_MAX_LIBRARY_VERSION_STRING];
		int n;
		MPI_Get_library_version(version, &n);
		printf("about %.*s\n", (int)strcspn(version, ",\n"), version);
	}
	for (int i = 2; i < argc; i++) measure(argv[i], atof(argv[1]));
	MPI_Finalize();
	return 0;
}
