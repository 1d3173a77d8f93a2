.PHONY: test-gpu test-gpu-forward bench-gpu

CUDA_HOME ?= /usr/local/cuda
CUDA_ARCH ?= sm_90
MPICC ?= mpicc
MPIRUN ?= mpirun --oversubscribe --mca opal_cuda_support 1
GPU_BENCH_FLAGS ?=

CUDA_FLAGS = -I$(CUDA_HOME)/include $(foreach dir,lib64 lib64/stubs lib lib/stubs,-L$(CUDA_HOME)/$(dir))
FORWARDER = internal/gpu/standin/c

test-gpu: test-device ## run the whole device suite on this machine's GPU (GORUN_DEVICE)
	$(GO) test -count=1 -skip StandIn $(TESTFLAGS) ./internal/gpu/suite

bin/libhip-forward.so: $(FORWARDER)/derived.c $(wildcard $(FORWARDER)/forward/*.c) $(FORWARDER)/rocm.h
	mkdir -p bin
	$(CC) -shared -fPIC -O2 -Wall -DROCM=6 -DCUDA_ARCH='"$(CUDA_ARCH)"' $(CUDA_FLAGS) -o $@ $(filter %.c,$^) -lcuda -lnvrtc

test-gpu-forward: bin/libhip-forward.so ## run that suite through the HIP driver on an NVIDIA GPU (CUDA_HOME, CUDA_ARCH)
	GORUN_DEVICE=hip GORUN_HIP_LIBRARY=$(CURDIR)/$< GORUN_HIPRTC_LIBRARY=$(CURDIR)/$< $(MAKE) test-gpu

bin/gpu-twin: bench/gpu/twin/twin.c
	mkdir -p bin
	$(MPICC) -O2 -Wall $(CUDA_FLAGS) -o $@ $< -lcuda

bench-gpu: build bin/gpu-twin ## time GPU calls beside a CUDA-aware Open MPI (MPICC, MPIRUN, CUDA_HOME, GPU_BENCH_FLAGS)
	$(GO) run ./bench/gpu -gorun bin/gorun -peer '$(MPIRUN) -n {n} bin/gpu-twin' $(GPU_BENCH_FLAGS)
