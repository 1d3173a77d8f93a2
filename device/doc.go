// Package device gives access to GPUs: their memory, streams and kernels. Its
// slices are what the …Device calls of package comm send and reduce.
//
// It works with AMD's HIP (ROCm 5, 6 and 7), NVIDIA's CUDA and OpenCL 2.0, on
// Linux. The same binary serves all three and needs no cgo: the first call that
// needs a driver looks for one, and a program that makes none loads nothing.
//
//	gpu, err := device.Pick(world.LocalRank())
//	…
//	x, err := device.Alloc[float32](gpu, len(host))
//	…
//	defer x.Free()
//	err = x.CopyFrom(host)
//
// # Order
//
// Each [Slice] is on a [Stream]: its device's default one, or the one given to
// [Slice.On]. Work on a stream runs in order. [Slice.Fill], [Copy] and
// [Kernel.Launch] may return before theirs has run; a call that touches host memory
// has finished when it returns. Any goroutine may make any call.
//
// # Other libraries
//
// [Wrap] and [Device.WrapStream] take another library's memory and streams, and
// [Slice.Ptr] and [Stream.Handle] hand over ours. Under HIP and CUDA, gorun works in
// the primary context, as the vendors' runtimes do.
//
// # Kernels
//
// [Compile] builds a kernel of your own. gorun's own are compiled in the same way,
// each when a job first needs it. Under HIP and CUDA the compiler runs in a child
// process, which is the program itself, stopped before its main function.
//
// Compiled code is kept in gorun/kernels under [os.UserCacheDir], up to 256 MiB.
//
// # Environment
//
//	GORUN_DEVICE          hip, cuda or opencl: the only driver to try
//	GORUN_KERNEL_CACHE    the directory for compiled code, or off
//	GORUN_HIP_LIBRARY     the file to load in place of libamdhip64
//	GORUN_HIPRTC_LIBRARY  … of libhiprtc
//	GORUN_CUDA_LIBRARY    … of libcuda
//	GORUN_NVRTC_LIBRARY   … of libnvrtc
//	GORUN_OPENCL_LIBRARY  … of libOpenCL
package device
