package store

import (
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/embedded"
)

// The streams. DECISIONS, CHANNELS and META are key-value buckets.
const (
	Intents   = "INTENTS"
	Decisions = "KV_DECISIONS"
	Ledger    = "LEDGER"
	Audit     = "AUDIT"
	Keys      = "KEYS"
	Meta      = "KV_META"
	Channels  = "KV_CHANNELS"
	Rates     = "RATES"
	Holders   = "HOLDERS"
)

const (
	// Format is the version of what the streams hold. Each has it in its metadata, under FormatKey.
	Format    = 2
	FormatKey = "nodgate.format"
)

// guarded lists the streams whose records keep a call from running twice, or say that it ran.
var guarded = []string{Intents, Decisions, Ledger, Audit, Keys}

// proofSubjects are those of [log.Log.LastProven]. Their records say nothing, and go as the others in their streams do.
var proofSubjects = map[string]string{Intents: "nodgate.notes.proof", Decisions: "$KV.DECISIONS.proof"}

var embeddedStreams = embedded.Streams{Guarded: guarded, Unbroken: []string{Decisions, Audit}, Batched: []string{Intents, Decisions, Ledger}, Erased: Keys, Followed: Intents}

// Streams returns the settings of every stream. It begins with DECISIONS, where an unfinished restore is marked.
//
// Each listens on wildcards only, because a push consumer can be aimed at any subject that is listened to literally.
func (c *Conn) Streams() []jetstream.StreamConfig {
	streams := []jetstream.StreamConfig{
		// The buckets are made by hand to leave out rollups, with which any writer could empty them.
		// History spares an update the second write that would remove the old value.
		{Name: Decisions, Subjects: []string{"$KV.DECISIONS.>"}, MaxMsgsPerSubject: 64, MaxAge: intent.AuthorityLifetime, AllowAtomicPublish: true, DenyDelete: true, DenyPurge: true},
		{Name: Intents, Subjects: []string{"nodgate.intent.*.*", "nodgate.notes.*", "nodgate.control.*"}, AllowDirect: true, AllowAtomicPublish: true},
		{Name: Audit, Subjects: []string{"nodgate.audit.*"}, DenyDelete: true, DenyPurge: true},
		// No limit removes a record here, because only an erasure overwrites one on disk.
		{Name: Keys, Subjects: []string{"nodgate.keys.*", "nodgate.sheet.*"}, DenyPurge: true},
		{Name: Meta, Subjects: []string{"$KV.META.>"}, MaxMsgsPerSubject: 1, AllowDirect: true, DenyDelete: true},
		{Name: Channels, Subjects: []string{"$KV.CHANNELS.>"}, MaxMsgsPerSubject: 1, AllowMsgTTL: true, DenyDelete: true},
		{Name: Ledger, Subjects: []string{"nodgate.ledger.account.*", "nodgate.ledger.binding.*"}, AllowMsgTTL: true, AllowDirect: true, AllowAtomicPublish: true, DenyDelete: true},
		{Name: Rates, Subjects: []string{"nodgate.rate.*"}, Storage: jetstream.MemoryStorage, MaxMsgsPerSubject: 1, AllowMsgTTL: true},
		{Name: Holders, Subjects: []string{"nodgate.holder.*"}, Storage: jetstream.MemoryStorage, MaxMsgsPerSubject: 1, AllowMsgTTL: true},
	}
	for i := range streams {
		streams[i].Replicas, streams[i].Discard = c.Replicas, jetstream.DiscardNew
		// No write has a message ID, and NATS would read this much of the past at every start to look for them.
		streams[i].Duplicates = 100 * time.Millisecond
		streams[i].Metadata = map[string]string{FormatKey: strconv.Itoa(Format)}
	}
	return streams
}

// Config returns the settings of one of the Streams.
func (c *Conn) Config(name string) jetstream.StreamConfig {
	all := c.Streams()
	return all[slices.IndexFunc(all, func(config jetstream.StreamConfig) bool { return config.Name == name })]
}
