package directives

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	subjects = "nodgate.control." // tenant token
	// Filter matches every directive.
	Filter = subjects + "*"
	// Directives are signed, because NATS permissions do not stop a client from having a reply delivered to any subject.
	signatureHeader = "Nodgate-Signature"
)

// Subject is where a tenant's directives are.
func Subject(tenant string) string { return subjects + log.TenantToken(tenant) }

// everyTenant is the subject of restores and rotations.
var everyTenant = Subject("")

// Holds reports whether a record of INTENTS is on a subject of directives.
func Holds(record *log.Record) bool { return strings.HasPrefix(record.Subject, subjects) }

func signed(data []byte) []byte { return slices.Concat([]byte("nodgate control v2\n"), data) }

func box(chain *keys.Chain) keys.Box { return chain.Box("directive", nil) }

// Encode returns the write of a directive. Its first line is the directive without its text, by which it holds even
// where the data key is missing or lost. If there is text, the whole directive follows, sealed. The signature covers both.
func Encode(e *control.Event, after uint64, key ed25519.PrivateKey, chain *keys.Chain) (log.Write, error) {
	data, bareErr := log.Encode(e.WithoutText())
	whole, err := log.Encode(e)
	if err = errors.Join(bareErr, err); err != nil {
		return log.Write{}, err
	}
	if !bytes.Equal(data, whole) {
		data = slices.Concat(data, []byte("\n"), box(chain).Seal(whole, data))
	}
	w := log.NewWrite(Subject(e.By.Tenant), after, data)
	w.Header.Set(signatureHeader, base64.StdEncoding.EncodeToString(ed25519.Sign(key, signed(data))))
	return w, nil
}

func signedBy(record *log.Record, key ed25519.PublicKey) bool {
	signature, err := base64.StdEncoding.DecodeString(record.Header.Get(signatureHeader))
	return err == nil && len(key) == ed25519.PublicKeySize && ed25519.Verify(key, signed(record.Data), signature)
}

// decodeBare returns what a record claims to be, or nil.
func decodeBare(record *log.Record) *control.Event {
	line, _, _ := bytes.Cut(record.Data, []byte("\n"))
	e, err := log.Decode[control.Event](line)
	if err != nil || Subject(e.By.Tenant) != record.Subject {
		return nil
	}
	e.Seq = record.Seq
	return e
}

// withText returns the whole directive if it can be opened, and otherwise the bare one.
func withText(ctx context.Context, record *log.Record, bare *control.Event, chain *keys.Chain) *control.Event {
	line, sealed, _ := bytes.Cut(record.Data, []byte("\n"))
	if chain == nil || len(sealed) == 0 {
		return bare
	}
	plain, _ := box(chain).Open(ctx, sealed, line) // Nothing does not decode.
	whole, err := log.Decode[control.Event](plain)
	if err != nil {
		return bare
	}
	whole.Seq = record.Seq
	return whole
}
