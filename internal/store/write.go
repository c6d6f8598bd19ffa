package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/intent"
)

var (
	// ErrConflict means that somebody else wrote first, and that this write did not happen.
	ErrConflict = errors.New("another writer came first")
	// ErrUnavailable means that NATS gave no usable answer. A write may or may not have happened.
	ErrUnavailable = errors.New("the store is unavailable")
)

const (
	// A request that takes longer than attemptTimeout is made again, until patience runs out.
	attemptTimeout = 2 * time.Second
	patience       = 15 * time.Second

	tokenHeader = "Nodgate-Write"

	// errCodeInFlight is JetStream's answer while another write to the subject may yet fail.
	errCodeInFlight jetstream.ErrorCode = 10164
)

// A write appends msg to its subject, if that subject's last message is at
// sequence after (zero for none).
type write struct {
	stream string
	after  uint64
	msg    *nats.Msg
	// event is what decoding msg would give, or nil if that is not known.
	event *intent.Event
}

func newWrite(stream, subject string, after uint64, data []byte) write {
	return write{stream: stream, after: after, msg: &nats.Msg{Subject: subject, Data: data, Header: nats.Header{
		jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(after, 10)},
		tokenHeader:                         {rand.Text()},
	}}}
}

// write is the only way that anything is stored. It returns the new sequence.
// The same write can be repeated safely after any error.
func (s *Store) write(ctx context.Context, w write) (seq uint64, err error) {
	// A caller that has gone starts no write, and one that goes does not leave the outcome open.
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if g := s.groups[w.stream]; g != nil && len(w.msg.Data) <= maxGroupedBytes {
		if seq := g.commit(w); seq > 0 {
			return seq, nil
		}
	}
	err = s.persist(context.WithoutCancel(ctx), func(ctx context.Context) error {
		ack, err := s.js.PublishMsg(ctx, w.msg, jetstream.WithRetryAttempts(0))
		if err == nil {
			seq = ack.Sequence
			return nil
		}
		if errorCode(err) != jetstream.JSErrCodeStreamWrongLastSequence {
			return err
		}
		// The winner may be an earlier attempt of this write, whose acknowledgement was lost.
		winner, err := s.fetch(ctx, w.stream, query{From: w.after + 1, Next: w.msg.Subject})
		if err != nil {
			return err
		}
		if winner == nil {
			return s.vanished(ctx, w)
		}
		if winner.header.Get(tokenHeader) != w.msg.Header.Get(tokenHeader) {
			return ErrConflict
		}
		seq = winner.seq
		return nil
	})
	if err == nil {
		s.stored(seq, w)
	}
	return seq, err
}

// vanished explains a conflict without a winner. Retention can have emptied the subject. Otherwise
// the read came from a deposed leader, which passes, or the record is damaged, which does not.
func (s *Store) vanished(ctx context.Context, w write) error {
	last, err := s.fetch(ctx, w.stream, query{Last: w.msg.Subject})
	switch {
	case err != nil:
		return err
	case last == nil && w.after > 0, last != nil && last.seq < w.after:
		return ErrConflict
	}
	return fmt.Errorf("%s has a record that it does not return, and may be damaged", w.stream)
}

// persist repeats a request for as long as it fails in ways that can pass.
func (s *Store) persist(ctx context.Context, request func(context.Context) error) error {
	giveUp := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := request(attempt)
		cancel()
		if err == nil || errors.Is(err, ErrConflict) {
			return err
		}
		if !transient(err) || time.Now().After(giveUp) {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func transient(err error) bool {
	switch errorCode(err) {
	case 0:
		return !errors.Is(err, nats.ErrConnectionClosed) && !errors.Is(err, nats.ErrMaxPayload)
	case errCodeInFlight, errCodeNoLeader, errCodeTooManyRequests, errCodeStreamOffline, errCodeNoPeers:
		return true
	}
	return false
}

const (
	errCodeNoPeers         jetstream.ErrorCode = 10005
	errCodeNoLeader        jetstream.ErrorCode = 10008
	errCodeStreamOffline   jetstream.ErrorCode = 10118
	errCodeTooManyRequests jetstream.ErrorCode = 10167
)

func errorCode(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}
