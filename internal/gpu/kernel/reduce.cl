// The reduction kernel, for hiprtc, NVRTC and OpenCL C. It includes no header.
//
// Package kernel puts these in front of it:
//   SCALAR        the stored type, or that of one part of a complex number
//   one of INTEGER, REAL, HALF, BRAIN, COMPLEX
//   one of SUM, PROD, MIN, MAX, AND, OR, XOR
//   DOUBLE        if SCALAR is double
//   SLOTS         how many addresses a job holds

#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#if defined(DOUBLE) || defined(COMPLEX)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define KERNEL __kernel
#define INLINE static inline
#define GLOBAL __global
#define THREAD get_global_id(0)
#define THREADS get_global_size(0)
#define BATCH 1
typedef ulong u64;
typedef long i64;
typedef uint4 wide;
#else
#ifdef __HIP__
#pragma clang fp contract(off)
#endif
#define KERNEL extern "C" __global__
#define INLINE static __device__ inline
#define GLOBAL
#define THREAD ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((u64)gridDim.x * blockDim.x)
#define BATCH 4 // sources whose loads are in flight together
typedef unsigned long long u64;
typedef long long i64;
#ifdef __HIP__
typedef unsigned int wide __attribute__((vector_size(16)));
#else
typedef uint4 wide;
#endif
#endif

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef signed char i8;
typedef short i16;
typedef int i32;

// An item is an element as it is stored, and a value is one being folded.
#if defined(COMPLEX)
typedef struct { SCALAR re, im; } item;
typedef item value;
#elif defined(HALF) || defined(BRAIN)
typedef u16 item;
typedef float value;
#else
typedef SCALAR item;
typedef SCALAR value;
#endif

#ifdef DOUBLE
typedef union { double real; u64 bits; } number;
#else
typedef union { float real; u32 bits; } number;
#endif

#if defined(HALF) && defined(__OPENCL_VERSION__)
INLINE value widen(item x) { return vload_half(0, (const half *)&x); }
INLINE item narrow(value x) { item h; vstore_half_rte(x, 0, (half *)&h); return h; }
#elif defined(HALF) && defined(__HIP__)
typedef union { _Float16 real; u16 bits; } binary16;
INLINE value widen(item x) { binary16 h; h.bits = x; return (float)h.real; }
INLINE item narrow(value x) { binary16 h; h.real = (_Float16)x; return h.bits; }
#elif defined(HALF)
INLINE value widen(item x) { value f; asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(x)); return f; }
INLINE item narrow(value x) { item h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
#elif defined(BRAIN)
INLINE value widen(item x) { number n; n.bits = (u32)x << 16; return n.real; }
INLINE item narrow(value x) {
	number n;
	n.real = x;
	return (item)(x != x ? n.bits >> 16 | 0x40 : (n.bits + 0x7fff + (n.bits >> 16 & 1)) >> 16);
}
#else
INLINE value widen(item x) { return x; }
INLINE item narrow(value x) { return x; }
#endif

INLINE value fold(value a, value b) {
#if defined(COMPLEX) // a product: a sum of complex numbers is one of their parts
	value r; // Go multiplies in float64, whatever the type
	r.re = (SCALAR)((double)a.re * b.re - (double)a.im * b.im);
	r.im = (SCALAR)((double)a.re * b.im + (double)a.im * b.re);
	return r;
#elif defined(SUM)
	return (value)(a + b);
#elif defined(PROD) && defined(INTEGER)
	return (value)(1u * a * b); // two u16 would overflow as int
#elif defined(PROD)
	return a * b;
#elif defined(AND)
	return (value)(a & b);
#elif defined(OR)
	return (value)(a | b);
#elif defined(XOR)
	return (value)(a ^ b);
#elif defined(INTEGER) && defined(MIN)
	return b < a ? b : a;
#elif defined(INTEGER)
	return b > a ? b : a;
#else
	// As in Go, a NaN wins, and -0 is below +0. Equal numbers differ at most in
	// the sign of zero.
	number x, y;
	x.real = a;
	y.real = b;
#ifdef MIN
	x.bits |= y.bits;
	return a == b ? x.real : a < b || a != a ? a : b;
#else
	x.bits &= y.bits;
	return a == b ? x.real : a > b || a != a ? a : b;
#endif
#endif
}

#if defined(__OPENCL_VERSION__) || defined(__HIP__)
#if defined(__HIP__) && defined(__AMDGCN__) // a plain pointer would give flat loads, which overlap less
typedef __attribute__((address_space(1))) wide far;
#else
typedef GLOBAL wide far;
#endif
INLINE wide load(u64 at) { return *(far *)at; }
INLINE void store(u64 at, wide w) { *(far *)at = w; }
#else // left to itself, NVRTC splits some of these into four
INLINE wide load(u64 at) {
	wide w;
	asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w) : "l"(at));
	return w;
}
INLINE void store(u64 at, wide w) {
	asm volatile("st.global.v4.u32 [%4], {%0, %1, %2, %3};" : : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "l"(at) : "memory");
}
#endif

#define LANES (16 / (int)sizeof(item))
typedef union { wide all; item lane[LANES]; } pack;

// A job covers count items of each buffer. After the first head of them come
// packs runs of 16 bytes, aligned in every buffer. The buffers' addresses, the
// sources first, are at table if that is not 0.
typedef struct {
	u64 count, head, packs, table;
	u32 sources, destinations;
	u64 address[SLOTS];
} job;

// Volatile keeps the two loads apart. Merged, they would make every thread copy
// the job out of constant memory.
#define ADDRESS(i) (j.table ? ((volatile GLOBAL u64 *)j.table)[i] : j.address[i])

// A thread reads an element from every source before it writes that element, so
// a destination may be a source.
KERNEL void gorun_reduce(const job j) {
	for (u64 p = THREAD; p < j.packs; p += THREADS) {
		u64 at = j.head * sizeof(item) + p * 16;
		value sum[LANES];
		pack in[BATCH], out;
#pragma unroll 1
		for (u32 s = 0; s < j.sources; s += BATCH) {
#pragma unroll
			for (u32 b = 0; b < BATCH; b++)
				if (s + b < j.sources) in[b].all = load(ADDRESS(s + b) + at);
#pragma unroll
			for (u32 b = 0; b < BATCH; b++) {
				if (b == 0 && s == 0) {
#pragma unroll
					for (int l = 0; l < LANES; l++) sum[l] = widen(in[b].lane[l]);
				} else if (s + b < j.sources) {
#pragma unroll
					for (int l = 0; l < LANES; l++) sum[l] = fold(sum[l], widen(in[b].lane[l]));
				}
			}
		}
#pragma unroll
		for (int l = 0; l < LANES; l++) out.lane[l] = narrow(sum[l]);
#pragma unroll 1
		for (u32 d = 0; d < j.destinations; d++) store(ADDRESS(j.sources + d) + at, out.all);
	}

	u64 packed = j.packs * LANES;
	for (u64 i = THREAD; i < j.count - packed; i += THREADS) {
		u64 at = (i < j.head ? i : i + packed) * sizeof(item);
		value sum = widen(*(GLOBAL item *)(ADDRESS(0) + at));
#pragma unroll 1
		for (u32 s = 1; s < j.sources; s++) sum = fold(sum, widen(*(GLOBAL item *)(ADDRESS(s) + at)));
		item out = narrow(sum);
#pragma unroll 1
		for (u32 d = 0; d < j.destinations; d++) *(GLOBAL item *)(ADDRESS(j.sources + d) + at) = out;
	}
}
