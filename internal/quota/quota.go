// Package quota keeps one caller or tenant from using up what all of them share.
package quota

import (
	"sync"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Quota never makes anyone wait, and keeps nothing about a party that uses nothing. Its zero value is ready.
type Quota[Party comparable] struct {
	mu   sync.Mutex
	used map[Party]int
}

// Take adds n to a party's use, and returns nil if that would be more than most. Only the first call of release counts.
func (q *Quota[Party]) Take(party Party, n, most int) (release func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used[party]+n > most {
		return nil
	}
	if q.used == nil {
		q.used = map[Party]int{}
	}
	q.used[party] += n
	return sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.used[party] -= n; q.used[party] == 0 {
			delete(q.used, party)
		}
	})
}

// Nested is a quota for each caller within one for each tenant.
type Nested struct {
	callers Quota[intent.Party]
	tenants Quota[string]
}

// Take is [Quota.Take] for both, or for neither.
func (q *Nested) Take(caller intent.Principal, n, perCaller, perTenant int) (release func()) {
	own := q.callers.Take(caller.Party(), n, perCaller)
	if own == nil {
		return nil
	}
	return Both(own, q.tenants.Take(caller.Tenant, n, perTenant))
}

// Both joins what is held with the result of a further Take. If that failed, it releases what is held and returns nil.
func Both(held, further func()) (release func()) {
	if further == nil {
		held()
		return nil
	}
	return func() { further(); held() }
}
