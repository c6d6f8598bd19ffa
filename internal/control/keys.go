package control

import (
	"crypto/ed25519"
	"maps"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Rotation says that one of the gateway's keys has been replaced. It holds from its place in the log.
type Rotation struct {
	// Key is the key's name, and Fingerprint identifies the new one.
	Key         string `json:"key"`
	Fingerprint string `json:"fingerprint"`
	// Compromised is set if the old key may be in other hands, and Lost if it is in nobody's.
	Compromised bool `json:"compromised,omitzero"`
	Lost        bool `json:"lost,omitzero"`

	// Public and Previous are set for the decision key. The new key signs the directive, and so vouches for the one before.
	Public   ed25519.PublicKey `json:"public,omitzero"`
	Previous ed25519.PublicKey `json:"previous,omitzero"`
	// Generation is set for the call key, and counts those before it.
	Generation int `json:"generation,omitzero"`
	// Retires is set for the audit key, and holds the fingerprints of all those before it.
	Retires []string `json:"retires,omitzero"`
	// Forgets is set if the earlier call keys are gone for good.
	Forgets bool `json:"forgets,omitzero"`
}

// LostKeysHalt is the ID of the halt that follows the loss of what keeps a call from running twice.
const LostKeysHalt = "lost-keys"

func (s State) rotated(r *Rotation, at time.Time) State {
	if r.Compromised && r.Public != nil {
		s.compromises++
	}
	if !r.Forgets {
		return s
	}
	return s.stopped(Halt{
		ID: LostKeysHalt, By: "nodgate keys recover", At: at,
		Reason: "The gateway lost its call key and its data key, and no longer knows earlier calls, idempotency keys, business keys or spending.",
	})
}

// Keys is the history of a gateway's keys. Values are shared and never modified.
type Keys struct {
	// decision and call are oldest first. The first decision key has no directive.
	decision, call []period
	// latest holds the last rotation of each key, by name.
	latest map[string]Rotation
}

// A period is the time from one rotation until the next.
type period struct {
	Rotation
	from uint64
	at   time.Time
}

// NewKeys returns the history that begins with a decision key.
func NewKeys(first ed25519.PublicKey) Keys {
	return Keys{decision: []period{{Rotation: Rotation{Public: first}}}, call: []period{{}}}
}

// With returns the history after a directive whose signature is good.
func (k Keys) With(e *Event) Keys {
	r := e.Rotation
	if r == nil {
		return k
	}
	latest := map[string]Rotation{}
	maps.Copy(latest, k.latest)
	switch latest[r.Key], k.latest = *r, latest; {
	case k.Succeeds(r):
		k.decision = append(slices.Clip(k.decision), period{*r, e.Seq, e.At})
	case r.Generation > k.CallGeneration():
		k.call = append(slices.Clip(k.call), period{*r, e.Seq, e.At})
	}
	return k
}

// Latest returns the last rotation of a key, which is zero if there has been none.
func (k Keys) Latest(name string) Rotation { return k.latest[name] }

// Succeeds reports whether the rotation replaces the decision key in force with one that never was.
func (k Keys) Succeeds(r *Rotation) bool {
	return len(r.Public) == ed25519.PublicKeySize && r.Previous.Equal(k.Decision()) && !slices.ContainsFunc(k.decision, func(p period) bool { return p.Public.Equal(r.Public) })
}

func periodAt(periods []period, seq uint64) int {
	i := len(periods) - 1
	for i > 0 && periods[i].from > seq {
		i--
	}
	return i
}

// Decision returns the decision key in force.
func (k Keys) Decision() ed25519.PublicKey { return k.decision[len(k.decision)-1].Public }

// DecisionsUpTo returns the decision keys that had been in force by a place in the log, newest first. Only the first signs a directive there.
func (k Keys) DecisionsUpTo(seq uint64) []ed25519.PublicKey {
	return newestFirst(k.decision[:periodAt(k.decision, seq)+1])
}

func newestFirst(periods []period) (keys []ed25519.PublicKey) {
	for _, p := range slices.Backward(periods) {
		keys = append(keys, p.Public)
	}
	return keys
}

// trustedSince returns the decision keys from one on, newest first, without any that was replaced as compromised or came before such a one.
func (k Keys) trustedSince(first int) []ed25519.PublicKey {
	for i, p := range k.decision {
		if p.Compromised {
			first = max(first, i)
		}
	}
	return newestFirst(k.decision[first:])
}

// VoteKeys returns the keys whose votes count for an intent. A key that was replaced
// still counts for the intents that began before that, unless it was compromised.
func (k Keys) VoteKeys(in *intent.Intent) []ed25519.PublicKey {
	return k.trustedSince(periodAt(k.decision, in.Origin()))
}

// VotesVoid reports whether the intent has a vote that a compromise since it began has voided.
func (k Keys) VotesVoid(in *intent.Intent) bool {
	since := k.decision[periodAt(k.decision, in.Origin())+1:]
	return slices.ContainsFunc(since, func(p period) bool { return p.Compromised }) &&
		slices.ContainsFunc(in.Decisions, func(d intent.Decision) bool { return !d.SignedBy(k.VoteKeys(in)) })
}

// InForceSince returns the decision keys that have been in force since a time and are still trusted, newest first.
func (k Keys) InForceSince(since time.Time) []ed25519.PublicKey {
	first := len(k.decision) - 1
	for first > 0 && k.decision[first].at.After(since) {
		first--
	}
	return k.trustedSince(first)
}

// CallGeneration returns that of the call key in force.
func (k Keys) CallGeneration() int { return k.call[len(k.call)-1].Generation }

// CallKeySince returns when the call key in force replaced another, or zero.
func (k Keys) CallKeySince() time.Time { return k.call[len(k.call)-1].at }

// CallGenerationsAfter returns the generations of the call key that were in force at some place after seq, newest first.
func (k Keys) CallGenerationsAfter(seq uint64) (generations []int) {
	for _, p := range slices.Backward(k.call[periodAt(k.call, seq):]) {
		generations = append(generations, p.Generation)
	}
	return generations
}

// Stray reports whether an intent was stored under a call key that had just been replaced.
// Identical calls are by then made under the new key, and do not meet it, so it must never run.
func (k Keys) Stray(in *intent.Intent) bool {
	return in.KeyGeneration != k.call[periodAt(k.call, in.Origin())].Generation
}

// ErrStray is the refusal of a stray intent.
var ErrStray = intent.Refuse(intent.CodeUnavailable, "The gateway's call key was replaced just as this call was made. Send it again.")

// RefuseStray ends a stray intent, unless that has happened.
func RefuseStray(in *intent.Intent, now time.Time) (*intent.Event, error) {
	if !in.Waiting() {
		return nil, nil
	}
	return in.Refuse(ErrStray, now)
}
