//go:build amd64 || arm64

package pmix

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"time"
	"unsafe"
)

const (
	// maxValue is far more than anything that we publish.
	maxValue = 64 << 10
	// farewellTime bounds the wait for a launcher to acknowledge or act.
	farewellTime = 5 * time.Second
)

// Client talks to the launcher. Calls must not overlap.
type Client struct {
	lib   *library
	self  proc
	size  int
	stuck error // a call was abandoned inside the library
}

// Open loads libpmix and connects to the launcher.
func Open(ctx context.Context) (*Client, error) {
	c := &Client{}
	err := c.run(ctx, "PMIx_Init", func() (err error) {
		sheltered(func() {
			if c.lib, err = load(candidates()); err == nil {
				err = c.check("PMIx_Init", c.lib.init(&c.self, nil, 0))
			}
		})
		if err != nil {
			return err
		}
		v, err := c.get(rankWildcard, keyJobSize, typeUint32)
		if err == nil {
			c.size = int(uint32(v.data[0]))
			c.lib.free(v)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Rank is this process's number in the job.
func (c *Client) Rank() int { return int(c.self.rank) }

// Size is the number of ranks.
func (c *Client) Size() int { return c.size }

// Publish stores data, and waits for every other rank to call Fetch.
func (c *Client) Publish(ctx context.Context, key string, data []byte) error {
	return c.run(ctx, "PMIx_Fence", func() error {
		v := &bytesValue{kind: typeByteObject, bytes: unsafe.SliceData(data), size: uint64(len(data))}
		var pins runtime.Pinner
		defer pins.Unpin()
		pins.Pin(v.bytes)
		if err := c.check("PMIx_Put", c.lib.put(scopeGlobal, key, v)); err != nil {
			return err
		}
		return c.fence()
	})
}

// Fetch returns what rank 0 published.
func (c *Client) Fetch(ctx context.Context, key string) ([]byte, error) {
	var data []byte
	err := c.run(ctx, "PMIx_Fence", func() error {
		if err := c.fence(); err != nil {
			return err
		}
		v, err := c.get(0, key, typeByteObject)
		if err != nil {
			return err
		}
		object := v.asBytes()
		defer c.lib.free(v)
		defer c.lib.freeBytes(object.bytes)
		if object.size > maxValue {
			return fmt.Errorf("PMIx_Get of %s: %d bytes are more than %d", key, object.size, maxValue)
		}
		data = bytes.Clone(unsafe.Slice(object.bytes, object.size))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Abort asks the launcher to end the job with code.
func (c *Client) Abort(code int) {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	_ = c.run(ctx, "PMIx_Abort", func() error { // the caller's exit ends the job too
		return c.check("PMIx_Abort", c.lib.abort(int32(code), "the program ended the job", nil, 0))
	})
}

// Close tells the launcher that this rank's exit is no failure.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	return c.run(ctx, "PMIx_Finalize", func() (err error) {
		sheltered(func() { err = c.check("PMIx_Finalize", c.lib.finalize(nil, 0)) })
		return err
	})
}

func (c *Client) fence() error {
	if err := c.check("PMIx_Commit", c.lib.commit()); err != nil {
		return err
	}
	collect := &info{value: value{kind: typeBool, data: [3]uint64{1}}}
	copy(collect.key[:], keyCollectData)
	return c.check("PMIx_Fence", c.lib.fence(&proc{c.self.namespace, rankWildcard}, 1, collect, 1))
}

// get returns a value that the caller must free.
func (c *Client) get(rank uint32, key string, kind uint16) (*value, error) {
	var v *value
	if err := c.check("PMIx_Get of "+key, c.lib.get(&proc{c.self.namespace, rank}, key, nil, 0, &v)); err != nil {
		return nil, err
	}
	if v == nil || v.kind != kind {
		return nil, fmt.Errorf("PMIx_Get of %s: the value is not of type %d", key, kind)
	}
	return v, nil
}

func (c *Client) check(call string, status int32) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s, with %s (if that is not the launcher's libpmix, set GORUN_PMIX_LIBRARY)",
		call, c.lib.errorString(status), c.lib.path)
}

// run gives up on f when ctx ends: libpmix's calls cannot be interrupted.
func (c *Client) run(ctx context.Context, call string, f func() error) error {
	if c.stuck != nil {
		return c.stuck
	}
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		c.stuck = fmt.Errorf("%s: %w", call, context.Cause(ctx))
		return c.stuck
	}
}
