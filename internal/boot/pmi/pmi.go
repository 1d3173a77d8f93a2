// Package pmi is a client of the PMI-1.1 wire protocol, which MPICH's mpiexec,
// srun --mpi=pmi2 and Flux serve on an inherited socket.
package pmi

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

const (
	// maxRequest is the size of the servers' line buffers.
	maxRequest = 1024
	// maxReply holds the longest value that we put, with room for what servers add.
	maxReply = 2048
	// farewellTime bounds the wait for a launcher to acknowledge or act.
	farewellTime = 5 * time.Second
)

// Values hold neither spaces nor '='.
var valueEncoding = base64.RawURLEncoding

// Client talks to the launcher. Calls must not overlap.
type Client struct {
	conn     net.Conn
	replies  *bufio.Reader
	store    string
	maxValue int
	broken   error // a request went unanswered, so replies are out of step
}

// Open greets the launcher at the other end of conn, which it takes over.
func Open(ctx context.Context, conn net.Conn) (*Client, error) {
	c := &Client{conn: conn, replies: bufio.NewReaderSize(conn, maxReply)}
	if err := c.greet(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return c, nil
}

func (c *Client) greet(ctx context.Context) error {
	reply, err := c.ask(ctx, "cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")
	if err != nil {
		return err
	}
	if v := reply["pmi_version"]; v != "1" {
		return fmt.Errorf("the launcher speaks PMI version %q, not 1", v)
	}
	if reply, err = c.ask(ctx, "cmd=get_maxes", "maxes"); err != nil {
		return err
	}
	if c.maxValue, err = strconv.Atoi(reply["vallen_max"]); err != nil {
		return fmt.Errorf("PMI get_maxes: %w", err)
	}
	reply, err = c.ask(ctx, "cmd=get_my_kvsname", "my_kvsname")
	c.store = reply["kvsname"]
	return err
}

// Publish stores value, and waits for every other rank to call Fetch.
func (c *Client) Publish(ctx context.Context, key string, value []byte) error {
	text := valueEncoding.EncodeToString(value)
	if len(text) >= c.maxValue {
		return fmt.Errorf("PMI put: the launcher takes values below %d bytes, not %d", c.maxValue, len(text))
	}
	if _, err := c.ask(ctx, "cmd=put kvsname="+c.store+" key="+key+" value="+text, "put_result"); err != nil {
		return err
	}
	_, err := c.ask(ctx, "cmd=barrier_in", "barrier_out")
	return err
}

// Fetch returns what rank 0 published.
func (c *Client) Fetch(ctx context.Context, key string) ([]byte, error) {
	if _, err := c.ask(ctx, "cmd=barrier_in", "barrier_out"); err != nil {
		return nil, err
	}
	reply, err := c.ask(ctx, "cmd=get kvsname="+c.store+" key="+key, "get_result")
	if err != nil {
		return nil, err
	}
	return valueEncoding.DecodeString(reply["value"])
}

// Abort asks the launcher to end the job with code, and gives it time to.
func (c *Client) Abort(code int) {
	_ = c.conn.SetDeadline(time.Now().Add(farewellTime))
	if _, err := fmt.Fprintf(c.conn, "cmd=abort exitcode=%d\n", code); err == nil {
		_, _ = c.replies.ReadByte() // there is no reply: this ends when the launcher acts
	}
}

// Close tells the launcher that this rank's exit is no failure.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	_, err := c.ask(ctx, "cmd=finalize", "finalize_ack")
	return errors.Join(err, c.conn.Close())
}

// ask sends one request and reads its reply. Errors name only the command, since
// the rest may hold the job's secret.
func (c *Client) ask(ctx context.Context, request, want string) (map[string]string, error) {
	command, _, _ := strings.Cut(strings.TrimPrefix(request, "cmd="), " ")
	if c.broken != nil {
		return nil, c.broken
	}
	if len(request)+1 >= maxRequest {
		return nil, fmt.Errorf("PMI %s: the request is longer than %d bytes", command, maxRequest)
	}
	stop := context.AfterFunc(ctx, func() { _ = c.conn.SetDeadline(time.Now()) })
	var reply map[string]string
	_, err := c.conn.Write([]byte(request + "\n"))
	if err == nil {
		reply, err = readReply(c.replies)
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	switch {
	case err != nil:
		c.broken = fmt.Errorf("PMI %s: %w", command, err)
		return nil, c.broken
	case reply["cmd"] != want:
		return nil, fmt.Errorf("PMI %s: the launcher answered %q", command, reply["cmd"])
	case reply["rc"] != "" && reply["rc"] != "0":
		return nil, fmt.Errorf("PMI %s: the launcher refused: %s", command, strings.TrimSpace("rc="+reply["rc"]+" "+reply["msg"]))
	}
	return reply, nil
}

// readReply reads a line of key=value words that fits r's buffer.
func readReply(r *bufio.Reader) (map[string]string, error) {
	line, err := r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, fmt.Errorf("the reply is longer than %d bytes", r.Size())
	}
	if err != nil {
		return nil, fmt.Errorf("the launcher has gone: %w", err)
	}
	reply := map[string]string{}
	for word := range strings.FieldsSeq(string(line)) {
		// Some servers put spaces in msg; the words after the first are dropped.
		if key, value, ok := strings.Cut(word, "="); ok {
			reply[key] = value
		}
	}
	if reply["cmd"] == "" {
		return nil, errors.New("the reply is not PMI-1")
	}
	return reply, nil
}
