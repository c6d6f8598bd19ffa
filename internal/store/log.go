package store

import (
	"context"
	"strings"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

// The subjects of INTENTS. No token in them is text that a caller chose.
const (
	intentSubjects  = "nodgate.intent."  // tenant token, key
	notesSubjects   = "nodgate.notes."   // writer
	controlSubjects = "nodgate.control." // tenant token
)

// tokens spares each step of a flow several hashes.
var tokens = newCache[string]()

func tenantToken(tenant string) string {
	if token, ok := tokens.Peek(tenant); ok {
		return *token
	}
	token := intent.Hash("tenant", tenant)[:24]
	tokens.Add(tenant, &token)
	return token
}

func intentSubject(tenant string, key intent.Key) string {
	return intentSubjects + tenantToken(tenant) + "." + string(key)
}

func controlSubject(tenant string) string { return controlSubjects + tenantToken(tenant) }

// controlSubjectOf returns the subject of the orders that govern an intent's subject.
func controlSubjectOf(subject string) string {
	token, _, _ := strings.Cut(strings.TrimPrefix(subject, intentSubjects), ".")
	return controlSubjects + token
}

// A Record is one message of INTENTS. One that cannot be read has only a Seq.
type Record struct {
	Seq     uint64
	Event   *intent.Event
	Notes   *Notes
	Control *control.Event

	subject string
}

func (s *Store) parse(msg *message) Record {
	record := Record{Seq: msg.seq, subject: msg.subject}
	var err error
	switch {
	case strings.HasPrefix(msg.subject, intentSubjects):
		if record.Event, err = decode[intent.Event](msg.data); err == nil {
			record.Event.Seq = msg.seq
		}
	case strings.HasPrefix(msg.subject, notesSubjects):
		record.Notes, err = decode[Notes](msg.data)
	case strings.HasPrefix(msg.subject, controlSubjects):
		record.Control, err = s.parseControl(msg)
	}
	if err != nil {
		// The error could quote arguments.
		s.log.Error("skipping a record that cannot be read", "stream", intentsStream, "seq", msg.seq)
		return Record{Seq: msg.seq, subject: msg.subject}
	}
	return record
}

// End returns the sequence of the newest record of INTENTS, or zero.
// It may leave out one that has been neither acknowledged nor fetched.
func (s *Store) End(ctx context.Context) (uint64, error) {
	if s.echo != nil && s.echo.written.Load() {
		end, _ := s.echo.newest()
		return end, nil
	}
	msg, err := s.last(ctx, intentsStream, ">")
	if msg == nil {
		return 0, err
	}
	return msg.seq, nil
}
