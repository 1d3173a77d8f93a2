package boot

import "context"

// joinForeign joins a job that something other than gorun started. found is false
// when no launcher started this process.
func joinForeign(ctx context.Context) (s Session, found bool, err error) {
	return nil, false, ctx.Err()
}
