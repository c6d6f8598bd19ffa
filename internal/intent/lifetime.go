package intent

import (
	"crypto/ed25519"
	"slices"
	"time"
)

// AuthorityLifetime is how long an Authority is stored after its last change. It
// outlasts the longest decide_within, run_within and retry_for that a configuration can set.
const AuthorityLifetime = 9 * 24 * time.Hour

// storeSkew is how far the store's clock may run ahead of an executor's.
const storeSkew = 24 * time.Hour

// MayHaveOutlivedSpend reports whether a spend of the claimed intent could have expired
// by the given time. Finding its Authority unspent then does not show that nothing was sent.
func (in *Intent) MayHaveOutlivedSpend(at time.Time) bool {
	// Round drops the monotonic clock, which stands still while a machine sleeps.
	return at.Round(0).Sub(in.firstClaimedAt()) > AuthorityLifetime-storeSkew
}

// Lost reports whether the claimed intent must have had a record, and a is none.
// Genuine approvals are stored before the log shows them, and a spend may have gone with them.
func (a Authority) Lost(in *Intent, keys []ed25519.PublicKey) bool {
	return a.Spent == nil && len(a.Approvals) == 0 && len(in.Decisions) > 0 && in.Authorize(in.Terms, keys, in.firstClaimedAt()) == nil
}

func (in *Intent) firstClaimedAt() time.Time {
	return in.History[slices.IndexFunc(in.History, func(s Step) bool { return s.Type == EventClaimed })].At
}
