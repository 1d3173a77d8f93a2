.PHONY: test-device ptx

NVRTC ?= libnvrtc.so.12

test-device: ## test package device and every kernel on this machine's GPU (GORUN_DEVICE)
	$(GO) test -count=1 -skip StandIn $(TESTFLAGS) ./device
	$(GO) test -count=1 -skip StandIn $(TESTFLAGS) ./internal/gpu -every-kernel

ptx: ## remake the built-in PTX after a change to reduce.cl (NVRTC: a libnvrtc of CUDA 12)
	$(GO) test ./internal/gpu/kernel -run TestPTX -write-ptx $(NVRTC)
