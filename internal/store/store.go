// Package store keeps nodgate's state in JetStream.
//
// Every change is one compare-and-set append on a literal subject, made by
// Store.write, and is on disk when that returns. Nothing that the package reads
// or remembers is authority: a stale read makes the append that follows fail.
package store

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// The streams. DECISIONS, CHANNELS and META are key-value buckets.
const (
	intentsStream   = "INTENTS"
	auditStream     = "AUDIT"
	decisionsStream = "KV_DECISIONS"
	ledgerStream    = "LEDGER"
	ratesStream     = "RATES"
	channelsStream  = "KV_CHANNELS"
	metaStream      = "KV_META"
)

const (
	ownAPI = "$JS.API"

	// format is the version of what the streams hold.
	format    = 1
	formatKey = "nodgate.format"

	decisionTTL = intent.AuthorityLifetime
)

var codec = jsonv1.FormatDurationAsNano(true)

func encode[T any](value T) ([]byte, error) { return json.Marshal(value, codec) }

func decode[T any](data []byte) (*T, error) {
	value := new(T)
	return value, json.Unmarshal(data, value, codec)
}

// A Store is safe for concurrent use, by any number of processes.
type Store struct {
	conn    *Conn
	js      jetstream.JetStream
	log     *slog.Logger
	trusted ed25519.PublicKey
	meters  cache[meter]
	// approved holds the records of DECISIONS that this process wrote last, until it spends them.
	approved cache[Authority]
	// summaries are those of the last audit batches that this process wrote, for searching and indexing without a read.
	summaries *lru.Cache[uint64, entry.Summary]
	// groups and echo are nil unless the server is embedded.
	groups map[string]*group
	echo   *echo

	observer Observer
	// silent is a record of INTENTS up to which nothing waits for audit.
	silent atomic.Uint64
}

// Open checks the streams. It creates those that are missing, unless they are another account's.
func Open(ctx context.Context, conn *Conn, log *slog.Logger) (*Store, error) {
	if conn.server == nil && !conn.LookOnly {
		if err := conn.checkSync(ctx, log); err != nil {
			return nil, err
		}
	}
	js, err := jetstream.NewWithAPIPrefix(conn.Conn, conn.api(""))
	if err != nil {
		return nil, err
	}
	s := &Store{conn: conn, js: js, log: log, meters: newCache[meter](), approved: newCache[Authority]()}
	s.summaries, _ = lru.New[uint64, entry.Summary](segmentBatches) // It fails only for a size below one.
	if conn.server != nil {
		s.groups, s.echo = map[string]*group{}, &echo{kept: map[uint64]echoed{}}
		writers := &crowd{}
		for _, stream := range grouped {
			s.groups[stream] = &group{crowd: writers, store: s, staging: newStaging(conn.dir, stream)}
		}
	}
	for _, stream := range conn.streams() {
		if err := s.provision(ctx, stream); err != nil {
			return nil, fmt.Errorf("stream %s: %w", stream.Name, err)
		}
	}
	return s, nil
}

// streams begins with DECISIONS, so that an unfinished restore is noticed before anything is created.
func (c *Conn) streams() []jetstream.StreamConfig {
	streams := []jetstream.StreamConfig{
		// The buckets are made by hand to leave out rollups, with which any writer could empty them.
		// History spares an update the second write that would remove the old value.
		{Name: decisionsStream, Subjects: []string{decisionSubjects + ">"}, MaxMsgsPerSubject: 64, MaxAge: decisionTTL, AllowAtomicPublish: true, DenyDelete: true, DenyPurge: true},
		// Retention deletes, because only a deletion overwrites a record on disk.
		{Name: intentsStream, Subjects: []string{intentSubjects + "*.*", notesSubjects + "*", controlSubjects + "*"}, AllowDirect: true, AllowAtomicPublish: true},
		{Name: auditStream, Subjects: []string{auditSubjects + "*"}, DenyDelete: true, DenyPurge: true},
		{Name: metaStream, Subjects: []string{metaSubjects + ">"}, MaxMsgsPerSubject: 1, DenyDelete: true},
		{Name: channelsStream, Subjects: []string{channelSubjects + ">"}, MaxMsgsPerSubject: 1, AllowMsgTTL: true, DenyDelete: true},
		{Name: ledgerStream, Subjects: []string{accountSubjects + "*", bindingSubjects + "*"}, AllowMsgTTL: true, DenyDelete: true},
		{Name: ratesStream, Subjects: []string{rateSubjects + "*"}, Storage: jetstream.MemoryStorage, MaxMsgsPerSubject: 1, AllowMsgTTL: true},
	}
	for i := range streams {
		streams[i].Replicas, streams[i].Discard = c.Replicas, jetstream.DiscardNew
		streams[i].Metadata = map[string]string{formatKey: strconv.Itoa(format)}
	}
	return streams
}

// Connected reports whether NATS can be reached.
func (s *Store) Connected() bool { return s.conn.IsConnected() }

// MaxRecord is the size of the largest record that NATS accepts.
func (s *Store) MaxRecord() int { return int(s.conn.MaxPayload()) }

const metaSubjects = "$KV.META."

// Fingerprint returns the fingerprint on record for a key, or "".
func (s *Store) Fingerprint(ctx context.Context, key string) (string, error) {
	msg, err := s.last(ctx, metaStream, metaSubjects+"key."+key)
	if msg == nil {
		return "", err
	}
	return string(msg.data), nil
}

// RecordFingerprint notes which key this store's processes share, unless one is on record.
func (s *Store) RecordFingerprint(ctx context.Context, key, fingerprint string) error {
	_, err := s.write(ctx, newWrite(metaStream, metaSubjects+"key."+key, 0, []byte(fingerprint)))
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}
