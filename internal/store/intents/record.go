package intents

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	subjects = "nodgate.intent." // tenant token, key
	// Filter matches the events of every intent.
	Filter = subjects + "*.*"

	// originHeader is where the subject's newest intent began, as it was before the event.
	originHeader = "Nodgate-Origin"
	statusHeader = "Nodgate-Status"
)

// Subject is where the intents with a key follow one another.
func Subject(tenant string, key intent.Key) string {
	return subjects + log.TenantToken(tenant) + "." + string(key)
}

func subjectOf(ref intent.Ref) string { return Subject(ref.Tenant, ref.ID.Key()) }

// A Record is one of INTENTS, decoded as far as it can be without keys.
type Record struct {
	log.Record
	// Event is nil unless this is an event that can be read. It may lack its text.
	Event *intent.Event
	// Opening is set for a request, and sealed.
	Opening []byte

	slot keysheets.Slot
	// opened is set once Event has all the text that it ever will, and erased if retention has destroyed that.
	opened, erased bool
}

// OfIntent reports whether the record is on an intent's subject, whether or not it can be read.
func (r *Record) OfIntent() bool { return strings.HasPrefix(r.Subject, subjects) }

func (r *Record) key() intent.Key {
	return intent.Key(r.Subject[strings.LastIndexByte(r.Subject, '.')+1:])
}

// origin returns where the event's intent began, if that was the subject's newest.
func (r *Record) origin() uint64 {
	if r.Event.Type == intent.EventRequested {
		return r.Seq
	}
	return r.Number(originHeader)
}

// A line is how a record begins: an event without its text. The text follows after a line break, sealed and bound to the line.
type line struct {
	Event intent.Event `json:",embed"`
	// Slot holds the salt of the intent's key.
	Slot keysheets.Slot `json:"slot,omitzero"`
	// Opening is sealed for good, since receipts outlast retention.
	Opening []byte `json:"opening,omitempty"`
}

func textBox(chain *keys.Chain, salt []byte) keys.Box { return chain.Box("intent", salt) }

// SealOpening returns what the audit log keeps for an intent's receipts.
func SealOpening(chain *keys.Chain, ref intent.Ref, opening intent.Opening) ([]byte, error) {
	plain, err := log.Encode(opening)
	return chain.Box("opening", nil).Seal(plain, []byte(intent.Hash(ref.Tenant, string(ref.ID)))), err
}

// OpenOpening is the reverse of SealOpening.
func OpenOpening(ctx context.Context, chain *keys.Chain, ref intent.Ref, sealed []byte) (*intent.Opening, error) {
	plain, err := chain.Box("opening", nil).Open(ctx, sealed, []byte(intent.Hash(ref.Tenant, string(ref.ID))))
	if err != nil {
		return nil, err
	}
	return log.Decode[intent.Opening](plain)
}

// Encode returns the data of an event's record. Its text is sealed under the salt that slot holds, or left out if that is nil.
func Encode(e *intent.Event, chain *keys.Chain, slot keysheets.Slot, salt []byte) (data, opening []byte, err error) {
	bare, text := e.Split()
	l := line{Event: *bare}
	if text == nil || salt == nil {
		data, err = log.Encode(&l)
		return data, nil, err
	}
	if l.Slot = slot; e.Request != nil {
		l.Opening, err = SealOpening(chain, intent.Ref{Tenant: e.About.Tenant, ID: e.About.Intent}, e.Request.Opening())
	}
	data, lineErr := log.Encode(&l)
	plain, textErr := log.Encode(text)
	if err = errors.Join(err, lineErr, textErr); err != nil {
		return nil, nil, errors.Join(log.ErrRejected, errors.New("the event cannot be encoded")) // The cause could quote its text.
	}
	return slices.Concat(data, []byte("\n"), textBox(chain, salt).Seal(plain, data)), l.Opening, nil
}

// encode returns the write of an event that follows a thread, and the record that reading it will give.
func (s *Store) encode(ctx context.Context, subject string, t thread, e *intent.Event) (w log.Write, r Record, err error) {
	var salt []byte
	switch r.slot = t.slot; {
	case e.Request != nil:
		r.slot, salt, err = s.Sheets.Take()
	case e.Actor() != nil || e.Outcome != nil:
		if e.About.Intent != t.intent.ID {
			var earlier thread
			earlier, err = s.find(ctx, subject, t, e.About.Intent)
			r.slot = earlier.slot
		}
		if err == nil {
			salt, err = s.Sheets.Salt(ctx, r.slot, t.intent.AskedAt)
		}
	}
	if err != nil && !errors.Is(err, keysheets.ErrDestroyed) {
		return w, r, err
	}
	var data []byte
	if data, r.Opening, err = Encode(e, s.Chain, r.slot, salt); err != nil {
		return w, r, err
	}
	w = log.NewWrite(subject, t.revision, data)
	w.Header.Set(originHeader, strconv.FormatUint(t.origin, 10))
	w.Header.Set(statusHeader, string(e.Status))
	if respelled(e) {
		r, err = s.Open(ctx, s.Parse(w.Record))
		return w, r, err
	}
	r.Record, r.Event, r.opened = w.Record, e, true
	return w, r, nil
}

// respelled reports whether the event holds JSON whose spaces its record leaves out.
func respelled(e *intent.Event) bool {
	var values []jsontext.Value
	if r := e.Request; r != nil {
		values = append(values, r.Arguments, r.Preview, r.Shown, r.Audited)
	}
	if e.Outcome != nil {
		values = append(values, e.Outcome.Result.JSON)
	}
	return slices.ContainsFunc(values, func(value jsontext.Value) bool {
		if !bytes.ContainsAny(value, " \t\r\n") {
			return false
		}
		compact := value.Clone()
		return compact.Compact() != nil || len(compact) != len(value)
	})
}

// Parse decodes a record of INTENTS.
func (s *Store) Parse(stored log.Record) Record {
	if own, ok := s.written.Peek(stored.Token()); ok && own.Subject == stored.Subject && bytes.Equal(own.Data, stored.Data) {
		return own.at(stored)
	}
	r := Record{Record: stored}
	if r.OfIntent() {
		first, _, _ := bytes.Cut(r.Data, []byte("\n"))
		if l, err := log.Decode[line](first); err == nil && belongsOn(r.Subject, &l.Event) {
			l.Event.Seq = r.Seq
			r.Event, r.Opening, r.slot = &l.Event, l.Opening, l.Slot
		}
	}
	return r
}

func belongsOn(subject string, e *intent.Event) bool {
	return e.About.Intent.Valid() && Subject(e.About.Tenant, e.About.Intent.Key()) == subject
}

// at returns a record that this process has encoded, at the place where it was stored.
func (r Record) at(stored log.Record) Record {
	r.Record, r.Event = stored, new(*r.Event)
	r.Event.Seq = stored.Seq
	return r
}

// Open returns the record with its event's text. Where that is erased or lost, or the process
// has no keychain, the event stays without. An error means that another try may do better.
func (s *Store) Open(ctx context.Context, r Record) (Record, error) {
	first, sealed, _ := bytes.Cut(r.Data, []byte("\n"))
	if r.opened || r.Event == nil || len(sealed) == 0 || s.Chain == nil {
		return r, nil
	}
	salt, err := s.Sheets.Salt(ctx, r.slot, r.At)
	var plain []byte
	if err == nil {
		plain, err = textBox(s.Chain, salt).Open(ctx, sealed, first)
	}
	if r.erased = errors.Is(err, keysheets.ErrDestroyed); r.erased || errors.Is(err, keys.ErrUnopenable) {
		r.opened = true
		return r, nil
	} else if err != nil {
		return r, err
	}
	if text, err := log.Decode[intent.Text](plain); err == nil {
		r.Event = r.Event.With(*text)
	}
	r.opened = true
	return r, nil
}
