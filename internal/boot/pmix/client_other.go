//go:build !linux || !(amd64 || arm64)

package pmix

import (
	"context"
	"errors"
)

var errPlatform = errors.New("joining through PMIx needs Linux on amd64 or arm64")

// Client cannot be had on this platform.
type Client struct{}

// Open fails on this platform.
func Open(context.Context) (*Client, error) { return nil, errPlatform }

func (*Client) Rank() int                                     { return 0 }
func (*Client) Size() int                                     { return 0 }
func (*Client) Publish(context.Context, string, []byte) error { return errPlatform }
func (*Client) Fetch(context.Context, string) ([]byte, error) { return nil, errPlatform }
func (*Client) Abort(int)                                     {}
func (*Client) Close() error                                  { return errPlatform }
