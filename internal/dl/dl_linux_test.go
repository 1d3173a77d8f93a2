package dl

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// With more goroutines than processors, many change threads between two calls into C.
func TestEachFailureKeepsItsOwnReason(t *testing.T) {
	libc, err := Open("libc.so.6", Local)
	if err != nil {
		t.Fatal(err)
	}
	var all sync.WaitGroup
	for i := range 32 {
		all.Go(func() {
			name := fmt.Sprintf("absent_%d_", i)
			for range 300 {
				_, unopened := Open(name, Local)
				_, unfound := Symbol(libc, name)
				for _, err := range []error{unopened, unfound} {
					if err == nil || !strings.Contains(err.Error(), name) {
						t.Errorf("for %s, the error is %q", name, err)
						return
					}
				}
			}
		})
	}
	all.Wait()
}
