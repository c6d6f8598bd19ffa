package log

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/pace"
)

// A request that takes longer than AttemptTimeout is made again, until Patience runs out.
const (
	AttemptTimeout = 2 * time.Second
	Patience       = 15 * time.Second
)

var retryPause = pace.Backoff{First: 2 * time.Millisecond, Longest: 100 * time.Millisecond}

// Persist repeats a request of NATS for as long as it fails in ways that can pass.
func Persist(ctx context.Context, request func(context.Context) error) error {
	for tries, giveUp := 0, time.Now().Add(Patience); ; tries++ {
		attempt, cancel := context.WithTimeout(ctx, AttemptTimeout)
		err := request(attempt)
		cancel()
		switch {
		case err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrUnavailable):
			return err
		case rejected(err):
			return fmt.Errorf("%w: %w", ErrRejected, err)
		case !transient(err) || time.Now().After(giveUp):
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		if !pace.Sleep(ctx, retryPause.After(tries)) {
			return context.Cause(ctx)
		}
	}
}

// JetStream's codes that its client has no names for.
const (
	codeNoPeers         jetstream.ErrorCode = 10005
	codeNoLeader        jetstream.ErrorCode = 10008
	codeStreamNotMade   jetstream.ErrorCode = 10049 // The files of a stream of that name may still be being deleted.
	codeMessageTooLarge jetstream.ErrorCode = 10054
	codeHeaderTooLarge  jetstream.ErrorCode = 10097
	codeStreamOffline   jetstream.ErrorCode = 10118
	codeInFlight        jetstream.ErrorCode = 10164 // Another write to the subject may yet fail.
	codeInvalidTTL      jetstream.ErrorCode = 10165
	codeTooManyRequests jetstream.ErrorCode = 10167
)

// rejected reports whether the fault is the record's, so that no state of the store would take it.
func rejected(err error) bool {
	switch errorCode(err) {
	case codeMessageTooLarge, codeHeaderTooLarge, codeInvalidTTL:
		return true
	}
	return errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, nats.ErrBadSubject) || errors.Is(err, nats.ErrBadHeaderMsg)
}

func transient(err error) bool {
	switch errorCode(err) {
	case 0:
		return !errors.Is(err, nats.ErrConnectionClosed)
	case codeInFlight, codeNoLeader, codeTooManyRequests, codeStreamOffline, codeNoPeers, codeStreamNotMade:
		return true
	}
	return false
}

func errorCode(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}

// IsConflict reports whether NATS turned a write down because its subject had moved on.
func IsConflict(err error) bool { return errorCode(err) == jetstream.JSErrCodeStreamWrongLastSequence }
