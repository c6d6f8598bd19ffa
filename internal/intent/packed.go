package intent

import (
	"encoding/binary"
	"reflect"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Packed is what sets an intent apart from others of its caller and tool, in one piece of memory.
// A long queue of them is a third the size of the intents, and little work for the collector.
type Packed struct {
	AskedAt time.Time
	repeat  *Repeat
	parts   string
}

// Pack splits an intent that is pending and has had no vote. common has its status, tool and
// terms and who its caller is, and is like if that will do, so that many can share one.
func (in *Intent) Pack(like *Intent) (common *Intent, own Packed) {
	issued, _ := in.Caller.IssuedAt.UTC().MarshalBinary() // It fails only for an odd time zone.
	own = Packed{AskedAt: in.AskedAt, repeat: in.Repeat, parts: string(frame(
		string(in.ID), string(in.Digest), in.Salt, in.Summary, string(in.Idempotency), string(in.Trace),
		string(in.Arguments), string(in.Preview), string(in.Shown), string(in.Audited), string(issued),
	))}
	if common = (Packed{}).fill(in, 0); reflect.DeepEqual(common, like) {
		common = like
	}
	return common, own
}

// Likeness is the same for intents that can probably share what Pack leaves in common.
func (in *Intent) Likeness() string {
	caller, terms := in.Caller, in.Terms
	return string(frame(append([]string{caller.Tenant, caller.Subject, caller.Client, in.Tool, terms.Policy, terms.Rule, terms.When}, caller.Roles...)...))
}

// Unpack returns the intent that was packed. origin is the sequence of its first event. The zero Packed returns common.
func (p Packed) Unpack(common *Intent, origin uint64) *Intent {
	if p.parts == "" {
		return common
	}
	return p.fill(common, origin)
}

func (p Packed) fill(common *Intent, origin uint64) *Intent {
	text := func() (part string) {
		if p.parts != "" {
			end := 4 + binary.BigEndian.Uint32([]byte(p.parts[:4]))
			part, p.parts = p.parts[4:end], p.parts[end:]
		}
		return part
	}
	value := func() jsontext.Value { return append(jsontext.Value(nil), text()...) }
	in, first := *common, common.History[0]
	in.ID, in.Digest, in.Salt, in.Summary, in.Idempotency, in.Trace = ID(text()), Digest(text()), text(), text(), Key(text()), Trace(text())
	in.Arguments, in.Preview, in.Shown, in.Audited = value(), value(), value(), value()
	in.Repeat, in.Caller.IssuedAt = p.repeat, time.Time{}
	if issued := text(); issued != "" {
		_ = in.Caller.IssuedAt.UnmarshalBinary([]byte(issued)) // Pack wrote it.
	}
	first.At, first.Seq = p.AskedAt, origin
	in.AskedAt, in.Deadline, in.History = p.AskedAt, p.AskedAt.Add(in.Terms.DecideWithin), []Step{first}
	return &in
}
