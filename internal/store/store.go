// Package store connects to NATS, and makes and checks nodgate's streams. The packages
// below it each keep one kind of state in the logs that it hands out.
//
// Every change is one compare-and-set append on a literal subject. Nothing that is
// read or remembered is authority: a stale read makes the append that follows fail.
package store

import (
	"context"
	"errors"

	"github.com/nodgate/nodgate/internal/store/log"
)

// A Store is the streams of one gateway.
type Store struct {
	*Conn
	streams map[string]*log.Stream
	logs    map[string]log.Log
}

// Open checks the streams, after making those that mode allows.
func Open(ctx context.Context, conn *Conn, mode Mode) (*Store, error) {
	if mode != LookOnly {
		if err := conn.CheckServers(ctx); err != nil {
			return nil, err
		}
	}
	if err := conn.provision(ctx, mode); err != nil {
		return nil, err
	}
	s := &Store{Conn: conn, streams: map[string]*log.Stream{}, logs: map[string]log.Log{}}
	for _, config := range conn.Streams() {
		stream := log.NewStream(conn.JetStream, config.Name, conn.Replicas)
		stream.LeaderOnly, stream.ProofSubject = !config.AllowDirect, proofSubjects[config.Name]
		s.streams[config.Name], s.logs[config.Name] = stream, stream
		if conn.Embedded != nil {
			s.logs[config.Name] = conn.Embedded.Log(stream)
		}
	}
	return s, nil
}

// Log returns the stream with a name.
func (s *Store) Log(name string) log.Log { return s.logs[name] }

// Remover returns what takes records out of the stream with a name.
func (s *Store) Remover(name string) log.Remover { return s.logs[name].(log.Remover) }

// Stream is Log for those who need a consumer of their own. Nothing is to be written through it.
func (s *Store) Stream(name string) *log.Stream { return s.streams[name] }

// Failure returns why the store cannot record calls now, or nil. It asks NATS nothing.
func (s *Store) Failure() error {
	if s.Embedded != nil {
		if err := s.Embedded.Failure(); err != nil {
			return err
		}
	}
	if !s.IsConnected() {
		return ErrDisconnected
	}
	for _, name := range guarded {
		if err := s.streams[name].Failure(); err != nil {
			return err
		}
	}
	return nil
}

// ErrDisconnected is the Failure of a process that is looking for another server.
var ErrDisconnected = errors.New("NATS cannot be reached")
