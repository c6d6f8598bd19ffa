package store

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

// The subjects of INTENTS. No token in them is text that a caller chose.
const (
	intentSubjects  = "nodgate.intent."  // tenant token, key
	notesSubjects   = "nodgate.notes."   // writer
	controlSubjects = "nodgate.control." // tenant token
)

func tenantToken(tenant string) string { return intent.Hash("tenant", tenant)[:24] }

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
func (s *Store) End(ctx context.Context) (uint64, error) {
	msg, err := s.last(ctx, intentsStream, ">")
	if msg == nil {
		return 0, err
	}
	return msg.seq, nil
}

// Follow passes each record of INTENTS after the given sequence to handle, in
// order and once, until stop is called. It rides out reconnections.
func (s *Store) Follow(ctx context.Context, after uint64, handle func(Record)) (stop func(), err error) {
	consumer, err := s.js.OrderedConsumer(ctx, intentsStream, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
		InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return nil, err
	}
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		if meta, err := msg.Metadata(); err == nil {
			handle(s.parse(&message{subject: msg.Subject(), seq: meta.Sequence.Stream, header: msg.Headers(), data: msg.Data()}))
		}
	}, jetstream.PullMaxMessagesWithBytesLimit(1024, 16<<20), jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return nil, err
	}
	return consuming.Stop, nil
}
