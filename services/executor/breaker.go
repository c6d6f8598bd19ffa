package executor

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
)

// maxFailing is how many callers a breaker remembers. One that it forgets may try again.
const maxFailing = 10_000

// A breaker rests a backend for each caller whose attempts keep failing. Arguments
// can make a healthy backend fail, so one caller's failures say nothing about another's.
type breaker struct {
	endpoint.Breaker
	mu      sync.Mutex
	failing *simplelru.LRU[intent.Party, streak]
}

// A streak is a caller's failures in a row.
type streak struct {
	failures int
	last     time.Time
}

func newBreaker(cfg endpoint.Breaker) *breaker {
	failing, _ := simplelru.NewLRU[intent.Party, streak](maxFailing, nil) // Fails only for a size below one.
	return &breaker{Breaker: cfg, failing: failing}
}

func (b *breaker) resting(caller intent.Principal) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, failing := b.failing.Get(caller.Party())
	return failing && s.failures >= b.Failures && time.Since(s.last) < b.Cooldown
}

// count takes the result of an attempt. After a rest, one more failure begins the next.
func (b *breaker) count(caller intent.Principal, failed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !failed {
		b.failing.Remove(caller.Party())
		return
	}
	s, _ := b.failing.Get(caller.Party())
	b.failing.Add(caller.Party(), streak{failures: s.failures + 1, last: time.Now()})
}
