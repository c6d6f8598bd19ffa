package mcpbackend

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// An owner is whom a session serves. Two calls share an upstream's state only if their owners are equal.
type owner struct {
	caller intent.Party
	// project is empty unless the upstream runs in one.
	project string
	// account is the ID of the caller's own at the upstream, if it takes one.
	account string
}

// gateway owns the session that lists tools, which callers use too if the upstream is shared.
var gateway owner

func (u *Upstream) ownerOf(ctx context.Context, caller intent.Principal) owner {
	if u.server.Shared {
		return gateway
	}
	who := owner{caller: caller.Party()}
	if u.server.PerProject && caller.Project != "" {
		who.project = filepath.Clean(caller.Project)
	}
	if own := backend.BearerOf(ctx); own != nil {
		who.account = own.Account
	}
	return who
}

// A lease is an owner's claim to one session, from before that has opened until it has closed.
type lease struct {
	owner owner
	began time.Time
	// placed is closed once the lease waits for a place no more, and ahead is that of the caller's lease before it, or nil.
	placed, ahead chan struct{}
	// session is set before ready is closed. problem and err are set before ended is, if it ended badly.
	session      *session
	problem      string
	err          error
	ready, ended chan struct{}
	// doubted asks for a new listing, and so for proof that the session still works.
	doubted chan struct{}
	// bearer is the latest call's, and serves the requests that belong to no call.
	bearer atomic.Pointer[backend.Bearer]
	// reported is when Offered last returned the session's tools.
	reported atomic.Pointer[time.Time]
	// end closes the session, and cuts off its calls.
	end context.CancelFunc

	// The upstream's mutex guards these.
	users int
	// used is when a call last ended, and previewed when a preview did.
	used, previewed time.Time
	idle            *time.Timer
}

func (l *lease) doubt() {
	select {
	case l.doubted <- struct{}{}:
	default:
	}
}

// takePlace waits for one until ctx ends. Leases get theirs in the order in which room was made for them:
// one that overtook another could keep its place for good, and nobody would make room a second time.
func (l *lease) takePlace(ctx context.Context, places chan<- struct{}) bool {
	defer close(l.placed)
	if l.ahead != nil {
		<-l.ahead
	}
	select {
	case places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// opened reports whether the lease has had a session.
func (l *lease) opened() bool {
	select {
	case <-l.ready:
		return true
	default:
		return false
	}
}

// use runs do in the caller's session, unless there is none before ctx ends.
// If do says that the session is gone and that nothing was done in it, it gets one more try, in a new one.
func (u *Upstream) use(ctx context.Context, caller intent.Principal, do func(*lease) (again bool)) {
	if !u.calls.TryRLock() {
		return
	}
	defer u.calls.RUnlock()
	who := u.ownerOf(ctx, caller)
	try := func() (again bool) {
		if l := u.find(who); u.hanging.Load() && (l == nil || !l.opened()) {
			return false
		}
		l := u.enter(who, backend.BearerOf(ctx))
		defer u.leave(l)
		select {
		case <-l.ready:
		case <-l.ended:
		case <-ctx.Done():
		}
		return l.opened() && do(l)
	}
	if try() {
		try()
	}
}

// holdAfterPreview spans the writes with which an executor commits to a call, between its preview and its sending.
const holdAfterPreview = time.Second

// hold keeps a lease that is in use open for the call that may follow a preview, even if another caller wants its place.
func (u *Upstream) hold(l *lease) {
	u.mu.Lock()
	defer u.mu.Unlock()
	l.users++
	u.held[l.owner], l.previewed = l, time.Now()
	time.AfterFunc(holdAfterPreview, func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.held[l.owner] == l && time.Since(l.previewed) >= holdAfterPreview {
			delete(u.held, l.owner)
		}
		u.leaveLocked(l)
	})
}

// usePreviewed is use for a call that may run only in a session that has served its caller's preview.
func (u *Upstream) usePreviewed(ctx context.Context, caller intent.Principal, do func(*lease) bool) {
	if !u.calls.TryRLock() {
		return
	}
	defer u.calls.RUnlock()
	if l := u.rejoin(u.ownerOf(ctx, caller)); l != nil {
		defer u.leave(l)
		do(l)
	}
}

func (u *Upstream) rejoin(who owner) *lease {
	u.mu.Lock()
	defer u.mu.Unlock()
	l := cmp.Or(u.held[who], u.leases[who])
	if l == nil || l.previewed.IsZero() {
		return nil
	}
	l.users++
	return l
}

func (u *Upstream) find(who owner) *lease {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.leases[who]
}

// doubt has the gateway's session list the tools again.
func (u *Upstream) doubt() {
	if own := u.find(gateway); own != nil {
		own.doubt()
	}
}

// enter returns the owner's lease, which is kept open until leave is called.
// A session goes on opening when its caller gives up, so that a slow program is there for the next try.
func (u *Upstream) enter(who owner, own *backend.Bearer) *lease {
	u.mu.Lock()
	defer u.mu.Unlock()
	l := u.leases[who]
	if l != nil {
		l.bearer.Store(own)
	} else {
		ctx, end := context.WithCancel(u.alive)
		l = &lease{
			owner: who, began: time.Now(), end: end,
			placed: make(chan struct{}), ready: make(chan struct{}), ended: make(chan struct{}), doubted: make(chan struct{}, 1),
		}
		if l.bearer.Store(own); who != gateway {
			u.makeRoom()
			l.ahead, u.lastInLine = u.lastInLine, l.placed
			l.idle = time.AfterFunc(u.server.IdleLimit(), func() { u.expire(l) })
		}
		u.leases[who] = l
		u.running.Go(func() { defer end(); u.run(ctx, l) })
	}
	l.users++
	return l
}

func (u *Upstream) leave(l *lease) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.leaveLocked(l)
}

func (u *Upstream) leaveLocked(l *lease) {
	l.used = time.Now()
	switch l.users--; {
	case l.users > 0:
	case u.leases[l.owner] != l:
		l.end()
	case l.idle != nil:
		l.idle.Reset(u.server.IdleLimit())
	}
}

// makeRoom retires a caller's session if all places are taken: the one that has been idle longest,
// or else the oldest. So a caller that is never idle cannot keep another out.
func (u *Upstream) makeRoom() {
	callers := slices.DeleteFunc(slices.Collect(maps.Values(u.leases)), func(l *lease) bool { return l.owner == gateway })
	if len(callers) < cap(u.places) {
		return
	}
	u.log.Warn("upstream: a caller's session is closed to make room for another's; raise mcp.max_sessions if the server keeps state")
	leaving := slices.MinFunc(callers, func(a, b *lease) int { return a.began.Compare(b.began) })
	if idle := slices.DeleteFunc(callers, func(l *lease) bool { return l.users > 0 }); len(idle) > 0 {
		leaving = slices.MinFunc(idle, func(a, b *lease) int { return a.used.Compare(b.used) })
	}
	u.retireLocked(leaving)
}

func (u *Upstream) expire(l *lease) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if l.users == 0 && time.Since(l.used) >= u.server.IdleLimit() {
		u.retireLocked(l)
	}
}

// retire gives a session no more calls, and closes it after those that it has.
func (u *Upstream) retire(l *lease) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.retireLocked(l)
}

func (u *Upstream) retireLocked(l *lease) {
	if u.leases[l.owner] == l {
		delete(u.leases, l.owner)
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	if l.users == 0 {
		l.end()
	}
}
