package intent

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Call is what a decision is about. The digest binds all of it.
type Call struct {
	Caller Principal `json:"caller"`
	Tool   string    `json:"tool"`
	// Definition is a hash of what the tool does: its backend, request and schema.
	Definition string `json:"definition"`
	// Arguments are canonical JSON.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// Preview is the state that the call would act on, in canonical JSON.
	Preview jsontext.Value `json:"preview,omitzero"`
	// Why is the reason that the agent gave, where the tool asks for one. Calls that differ only in it are identical.
	Why string `json:"why,omitempty"`
	// Account is set if the call runs under the caller's own credential, and then runs under no other.
	Account *Account `json:"account,omitzero"`
}

// Fingerprint is a salted hash of the call, whichever credential its caller uses.
func (c *Call) Fingerprint(salt string) string {
	return Hash("nodgate call v1", salt, c.Caller.Tenant, c.Caller.Subject, c.Tool, c.Definition, string(c.Arguments), string(c.Preview))
}

// Repeats reports whether other asks for the same thing on behalf of the same party.
func (c *Call) Repeats(other Call) bool {
	return c.Caller.Is(other.Caller) && c.Caller.Project == other.Caller.Project && c.Tool == other.Tool && bytes.Equal(c.Arguments, other.Arguments)
}

// A Request is a call together with the terms on which it may run.
type Request struct {
	Call
	// Summary is one line made from the call by the tool's template. It can hold an agent's text.
	Summary string `json:"summary,omitempty"`
	// Shown is more of the target's state, which is displayed but not bound.
	Shown jsontext.Value `json:"shown,omitzero"`
	// Audited is the part of the arguments that the tool allows into the audit log.
	Audited jsontext.Value `json:"audited,omitzero"`
	// Idempotency is the hash of the caller's idempotency key, if it gave one.
	Idempotency Key     `json:"idempotency,omitempty"`
	Salt        string  `json:"salt,omitempty"`
	Terms       Terms   `json:"terms"`
	Repeat      *Repeat `json:"repeat,omitzero"`
	// At most one of these is set.
	Amends *Amendment `json:"amends,omitzero"`
	Place  *Place     `json:"place,omitzero"`
	Trace  Trace      `json:"trace,omitempty"`
	// KeyGeneration counts the call keys before the one that the intent's key was made with.
	KeyGeneration int `json:"key_generation,omitzero"`
	// Format1 is set if the call was asked of a gateway of that format, which wrote a list in a query as a[0]=1.
	Format1 bool `json:"format_1,omitzero"`
}

// A Repeat names the identical call that came before. One that is [Forgotten] has no ID and no time.
type Repeat struct {
	ID      ID        `json:"id,omitzero"`
	Status  Status    `json:"status"`
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// Forgotten stands for the earlier calls that a gateway cannot recognise, because it has lost the keys to them.
var Forgotten = &Repeat{Status: Unknown}

// AsRepeat describes the intent, which must be final, to the one that follows it.
func (in *Intent) AsRepeat() *Repeat {
	ending, _ := in.Ending()
	return &Repeat{ID: in.ID, Status: in.Status, EndedAt: ending.At}
}

// Recent reports whether there is an earlier call that ended within RepeatWindow of now.
func (r *Repeat) Recent(now time.Time) bool {
	return r != nil && now.Sub(r.EndedAt) < RepeatWindow
}

// Warning says what approving the repeat risks, or nothing if the earlier call had no effect.
func (r *Repeat) Warning() string {
	switch {
	case r.ID == "":
		return "The gateway has lost the keys to its earlier calls, and cannot tell whether this one has run before."
	case r.Status == Succeeded || r.Status == Permitted:
		return "Approving this one does it again."
	case r.Status == Amended:
		return "An approver changed that call, and the changed one may have run."
	case r.Status.MayHaveHadEffect():
		return "That call may have done part of its work."
	}
	return ""
}

// NeedsPerson reports whether a call that is asked for now needs somebody's own approval because
// of the earlier one. Time does not tell what an errored call did, so that holds until it is resolved.
func (r *Repeat) NeedsPerson(now time.Time) bool {
	return r.Recent(now) || r != nil && r.Status.Resolvable()
}

// A Digest identifies one exact call of one intent.
type Digest string

func (r *Request) digest(id ID) Digest { return r.Opening().Digest(id, r.Arguments) }

// An Opening is all of a digest but the arguments. With it a guess at those can
// be tested, though not one at the preview, which is salted apart.
type Opening struct {
	Salt string `json:"salt"`
	Rest string `json:"rest"`
}

// Opening returns what a receipt needs to confirm the request's arguments.
func (r *Request) Opening() Opening {
	caller := r.Caller
	rest := caller.bound("nodgate context v1", r.Salt, caller.Tenant, caller.Subject, caller.Client, string(caller.Kind),
		r.Tool, r.Definition, string(r.Preview), r.Summary)
	if caller.Agent+caller.Project != "" {
		rest = append(rest, "in", caller.Agent, caller.Project)
	}
	if r.Why != "" {
		rest = append(rest, "why", r.Why)
	}
	if a := r.Account; a != nil {
		rest = append(rest, "as", a.Backend, a.ID, a.Name)
	}
	if a := r.Amends; a != nil {
		rest = append(rest, "amends", string(a.Of), string(a.Was), strconv.FormatInt(a.WaitedMS, 10))
	}
	if p := r.Place; p != nil {
		rest = append(rest, "step", string(p.Plan), strconv.Itoa(p.Index), strconv.Itoa(p.Count), string(p.Before), string(p.Next), p.Title)
	}
	return Opening{Salt: Hash("nodgate arguments v1", r.Salt)[:32], Rest: Hash(rest...)}
}

// Digest returns the digest of the intent, if these are its canonical arguments.
func (o Opening) Digest(id ID, arguments jsontext.Value) Digest {
	return Digest("sha256:" + Hash("nodgate intent v1", string(id), o.Salt, o.Rest, string(arguments)))
}

// PolicyVersion returns the version that names a tool's policy text.
func PolicyVersion(text string) string { return Hash("nodgate policy v1", text)[:16] }

// Hash returns the SHA-256 of a list of strings, in hexadecimal.
func Hash(parts ...string) string {
	var room [512]byte
	var text [2 * sha256.Size]byte
	sum := sha256.Sum256(appendFrame(room[:0], parts))
	hex.Encode(text[:], sum[:])
	return string(text[:])
}

// Excerpt returns a value for use in a message, or its size if it is long.
func Excerpt(value jsontext.Value) string {
	if len(value) > 1000 {
		return "(" + strconv.Itoa(len(value)) + " bytes of JSON)"
	}
	return string(value)
}
