package intent

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	alphabet    = "abcdefghijklmnopqrstuvwxyz234567"
	nonceLength = 12
	keyLength   = 20
	// IDLength is the length of every ID.
	IDLength = nonceLength + keyLength
	// ShortLength is how much of an ID people are shown.
	ShortLength = 8
)

var encoding = base32.NewEncoding(alphabet).WithPadding(base32.NoPadding)

// A Key is what identical calls have in common. Their intents follow one
// another on one subject of the log.
type Key string

// An ID is a random part, so that short prefixes differ, followed by the
// intent's Key, so that finding it needs no index.
type ID string

// NewID returns a fresh ID for an intent with the key.
func NewID(key Key) ID {
	return ID(strings.ToLower(rand.Text()[:nonceLength]) + string(key))
}

// BlankID returns an ID with the key and nothing random, by which to look for the key among IDs.
func (k Key) BlankID() ID { return ID(alphabet[:nonceLength] + string(k)) }

// ParseID accepts an ID in either letter case.
func ParseID(text string) (ID, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	return ID(text), ID(text).Valid()
}

// Valid reports whether the text has the form of an ID.
func (id ID) Valid() bool { return len(id) == IDLength && strings.Trim(string(id), alphabet) == "" }

// Key returns the key that the ID was made with.
func (id ID) Key() Key { return Key(id[nonceLength:]) }

// Short is the prefix that people are shown.
func (id ID) Short() string { return string(id[:min(len(id), ShortLength)]) }

// A Hasher holds the secret that keeps keys and digests from being reversed by
// guessing arguments.
type Hasher []byte

// CallKey is the key of a call that has no idempotency key.
func (h Hasher) CallKey(caller Principal, tool string, arguments jsontext.Value) Key {
	parts := []string{"call", caller.Tenant, caller.TokenSubject(), tool, string(arguments)}
	if caller.Project != "" {
		parts = append(parts, caller.Project) // The same words mean something else in another directory.
	}
	return Key(h.sum(parts...)[:keyLength])
}

// IdempotencyKey is the key of every call that the caller sends under name.
func (h Hasher) IdempotencyKey(caller Principal, name string) Key {
	return Key(h.sum("idempotency", caller.Tenant, caller.TokenSubject(), name)[:keyLength])
}

// UniqueKey is the key of every call of a tool that has this business key, whoever makes it.
func (h Hasher) UniqueKey(tenant, tool, value string) Key {
	return Key(h.sum("unique", tenant, tool, value)[:keyLength])
}

// Salt is the secret ingredient of an intent's digest. It is derived rather
// than drawn, so that a digest can be checked after the arguments are purged.
func (h Hasher) Salt(id ID) string { return h.sum("salt", string(id))[:26] }

func (h Hasher) sum(parts ...string) string {
	mac := hmac.New(sha256.New, h)
	mac.Write(frame(parts...))
	return encoding.EncodeToString(mac.Sum(nil))
}

// frame joins parts so that no two lists give the same bytes. Whatever is
// hashed or signed goes through it, with a first part that names the purpose.
func frame(parts ...string) []byte { return appendFrame(nil, parts) }

func appendFrame(framed []byte, parts []string) []byte {
	size := 0
	for _, part := range parts {
		size += 4 + len(part)
	}
	framed = slices.Grow(framed, size)
	for _, part := range parts {
		framed = binary.BigEndian.AppendUint32(framed, uint32(len(part)))
		framed = append(framed, part...)
	}
	return framed
}
