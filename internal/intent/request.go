package intent

import (
	"crypto/sha256"
	"encoding/hex"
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
	Arguments jsontext.Value `json:"arguments"`
}

// A Request is a call together with the terms on which it may run.
type Request struct {
	Call
	Salt   string  `json:"salt"`
	Terms  Terms   `json:"terms"`
	Repeat *Repeat `json:"repeat,omitzero"`
}

// A Repeat names the identical call that came before.
type Repeat struct {
	ID      ID        `json:"id"`
	Status  Status    `json:"status"`
	EndedAt time.Time `json:"ended_at"`
}

// AsRepeat describes the intent, which must be final, to the one that follows it.
func (in *Intent) AsRepeat() *Repeat {
	ending, _ := in.Ending()
	return &Repeat{ID: in.ID, Status: in.Status, EndedAt: ending.At}
}

// Recent reports whether there is an earlier call that ended within RepeatWindow of now.
func (r *Repeat) Recent(now time.Time) bool {
	return r != nil && now.Sub(r.EndedAt) < RepeatWindow
}

// A Digest identifies one exact call of one intent.
type Digest string

func (r *Request) digest(id ID) Digest {
	caller := r.Caller
	return Digest("sha256:" + Hash("nodgate intent v1", string(id), r.Salt,
		caller.Tenant, caller.Subject, caller.Client, string(caller.Kind),
		r.Tool, r.Definition, string(r.Arguments)))
}

// Hash returns the SHA-256 of a list of strings, in hexadecimal.
func Hash(parts ...string) string {
	sum := sha256.Sum256(frame(parts...))
	return hex.EncodeToString(sum[:])
}
