package store

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

type message struct {
	subject string
	seq     uint64
	header  nats.Header
	data    []byte
	// at is when the server stored it. Follow leaves it out.
	at time.Time
}

// number returns a header that holds one, or zero.
func (m *message) number(name string) uint64 {
	n, _ := strconv.ParseUint(m.header.Get(name), 10, 64)
	return n
}

// A query selects the last message on a subject, or the first from a sequence on.
type query struct {
	Last string `json:"last_by_subj,omitempty"`
	From uint64 `json:"seq,omitzero"`
	Next string `json:"next_by_subj,omitempty"`
}

// last returns the subject's newest message, or nil.
func (s *Store) last(ctx context.Context, stream, subject string) (*message, error) {
	return s.get(ctx, stream, query{Last: subject})
}

// next returns the subject's first message at or after seq, or nil.
func (s *Store) next(ctx context.Context, stream, subject string, seq uint64) (*message, error) {
	return s.get(ctx, stream, query{From: max(seq, 1), Next: subject})
}

func (s *Store) get(ctx context.Context, stream string, q query) (msg *message, err error) {
	err = s.persist(ctx, func(ctx context.Context) (err error) {
		msg, err = s.fetch(ctx, stream, q)
		return err
	})
	return msg, err
}

// fetch asks the stream's leader. The client library would ask any replica, stale ones included.
func (s *Store) fetch(ctx context.Context, stream string, q query) (*message, error) {
	request, err := encode(q)
	if err != nil {
		return nil, err
	}
	reply, err := s.conn.RequestWithContext(ctx, s.conn.api("STREAM.MSG.GET."+stream), request)
	if err != nil {
		return nil, err
	}
	answer, err := decode[struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Subject string    `json:"subject"`
			Seq     uint64    `json:"seq"`
			Header  []byte    `json:"hdrs"`
			Data    []byte    `json:"data"`
			Time    time.Time `json:"time"`
		} `json:"message"`
	}](reply.Data)
	switch {
	case err != nil:
		return nil, err
	case answer.Error != nil && answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return nil, nil
	case answer.Error != nil:
		return nil, answer.Error
	}
	msg := &message{subject: answer.Message.Subject, seq: answer.Message.Seq, data: answer.Message.Data, at: answer.Message.Time}
	if s.echo != nil && stream == intentsStream {
		s.echo.fetched(msg.seq)
	}
	if len(answer.Message.Header) > 0 {
		msg.header, err = nats.DecodeHeadersMsg(answer.Message.Header)
	}
	return msg, err
}
