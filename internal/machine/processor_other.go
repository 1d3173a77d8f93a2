//go:build !amd64

package machine

func processor() (vendor, signature uint32) { return 0, 0 }
