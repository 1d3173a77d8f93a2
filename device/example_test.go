package device_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/gorun/gorun/device"
)

func Example() {
	gpu, err := device.Pick(0)
	if err != nil {
		log.Fatal(err) // it says which drivers were looked for
	}
	x, err := device.Alloc[float32](gpu, 4)
	if err != nil {
		log.Fatal(err)
	}
	host := []float32{1, 2, 3, 4}
	if err := errors.Join(x.CopyFrom(host), x.Slice(1, 3).Fill(0), x.CopyTo(host), x.Free()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(host) // [1 0 0 4]
}

func ExampleList() {
	gpus, err := device.List()
	if errors.Is(err, device.ErrNoDevice) {
		fmt.Println("running on the CPU")
	}
	for _, gpu := range gpus {
		fmt.Printf("%v: %d GiB, %s\n", gpu, gpu.Memory()>>30, gpu.UUID())
	}
}

func ExampleCompile() {
	gpu, err := device.Pick(0)
	if err != nil {
		log.Fatal(err)
	}
	source := `extern "C" __global__ void scale(float *x, float a, int n) {
		int i = blockIdx.x * blockDim.x + threadIdx.x;
		if (i < n) x[i] *= a;
	}`
	if gpu.Driver() == "opencl" {
		source = `__kernel void scale(__global float *x, float a, int n) {
			int i = get_global_id(0);
			if (i < n) x[i] *= a;
		}`
	}
	scale, err := device.Compile(gpu, source, "scale")
	if err != nil {
		log.Fatal(err)
	}
	host := []float32{1, 2, 3}
	x, err := device.Alloc[float32](gpu, len(host))
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(
		x.CopyFrom(host),
		scale.Launch(device.Cover(x.Len()), x, device.Value[float32](10), device.Value(int32(x.Len()))),
		x.CopyTo(host), // comes after the kernel
		x.Free(),
		scale.Close(),
	); err != nil {
		log.Fatal(err)
	}
	fmt.Println(host) // [10 20 30]
}

func ExampleWrap() {
	// These come from another library, such as a tensor's data and its stream.
	var data, stream uintptr
	const n = 1 << 20

	x, err := device.Wrap[float32](data, n)
	if err != nil {
		log.Fatal(err)
	}
	q, err := x.Device().WrapStream(stream)
	if err != nil {
		log.Fatal(err)
	}
	if err := x.On(q).Fill(0); err != nil { // comes after that library's work
		log.Fatal(err)
	}
}
