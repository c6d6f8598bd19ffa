package upgrade

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/log"
)

// What format 1 called things. It is spelled out here, since today's names may change.
const (
	format1 = "1"

	intentSubjects      = "nodgate.intent."
	accountSubjects     = "nodgate.ledger.account."
	fingerprintSubjects = "$KV.META.key."
	retentionSubjects   = "$KV.META.retention."
	bookmarkSubject     = "$KV.META.bookmark"

	originHeader    = "Nodgate-Origin"
	signatureHeader = "Nodgate-Signature"
)

func signatureOf(r *log.Record) []byte {
	signature, _ := base64.StdEncoding.DecodeString(r.Header.Get(signatureHeader)) // A malformed one does not verify.
	return signature
}

// oldKeys are the keys that a format 1 store was written with.
type oldKeys struct {
	decision ed25519.PrivateKey
	// call is nil if no MCP service has run, and auditor if no audit service has.
	call    []byte
	auditor *proof.Signer
	// auditors are all the keys that the audit log has had.
	auditors proof.Keys
}

// errKeyMissing means that the source was written with a key that is not in the keys directory.
var errKeyMissing = errors.New("a key is missing")

// findKeys picks the source's keys out of a directory.
func findKeys(ctx context.Context, source Source, dir keys.Dir) (found oldKeys, err error) {
	fingerprints := map[keys.Name]string{}
	if err := source.read(store.Meta, func(r *log.Record) error {
		if name, is := strings.CutPrefix(r.Subject, fingerprintSubjects); is {
			fingerprints[keys.Name(name)] = string(r.Data)
		}
		return nil
	}); err != nil {
		return found, err
	}
	if fingerprints[keys.Decision] == "" {
		return found, errors.New("it has no record of its decision key, so its directives cannot be checked")
	}
	var head *log.Record
	auditErr := source.read(store.Audit, func(r *log.Record) error { head = r; return nil })
	deciders, decisionErr := dir.Private(keys.Decision)
	calls, callErr := dir.Secrets(ctx, keys.Call)
	auditors, auditorErr := dir.Private(keys.Audit)
	if err := errors.Join(auditErr, decisionErr, callErr, auditorErr); err != nil {
		return found, err
	}

	var missing []string
	if i := slices.IndexFunc(deciders, func(key ed25519.PrivateKey) bool {
		return keys.Fingerprint(key.Public().(ed25519.PublicKey)) == fingerprints[keys.Decision]
	}); i >= 0 {
		found.decision = deciders[i]
	} else {
		missing = append(missing, "the decision.key that it was written with")
	}
	if i := slices.IndexFunc(calls, func(key []byte) bool { return keys.Fingerprint(key) == fingerprints[keys.Call] }); i >= 0 {
		found.call = calls[i]
	} else if fingerprints[keys.Call] != "" {
		missing = append(missing, "the call.key that it was written with")
	}
	if head != nil && !found.findAuditor(head, auditors) {
		missing = append(missing, "an audit.N.key that signed the end of its audit log")
	}
	if missing != nil {
		return found, fmt.Errorf("%w: %s lacks %s", errKeyMissing, dir.Path, strings.Join(missing, ", and "))
	}
	return found, nil
}

// findAuditor believes the head's list of keys only if a held key has signed it.
func (k *oldKeys) findAuditor(head *log.Record, held []ed25519.PrivateKey) bool {
	batch := decodeBatch(head)
	if batch == nil {
		return false
	}
	listed, _ := proof.ParseKeys(strings.Join(batch.Keys, " ")) // Without any, no key signed it.
	for i := 0; len(listed) > 0 && i < len(held); i++ {
		if signer, err := proof.NewSigner(listed[0].Name(), held[i]); err == nil && signer.Public == batch.Keys[0] && batchSigned(head, proof.Keys{signer}) {
			k.auditor, k.auditors = signer, listed
			return true
		}
	}
	return false
}

// directive returns the one in a record, or nil if format 1 would not have believed it.
func (k *oldKeys) directive(r *log.Record) *control.Event {
	if !ed25519.Verify(k.decision.Public().(ed25519.PublicKey), slices.Concat([]byte("nodgate control v1\n"), r.Data), signatureOf(r)) {
		return nil
	}
	e, err := log.Decode[control.Event](r.Data)
	if err != nil || directives.Subject(e.By.Tenant) != r.Subject {
		return nil
	}
	return e
}

// An oldBatch is a batch of the audit log whose openings are in the clear.
type oldBatch struct {
	auditlog.Batch `json:",embed"`
	Clear          map[intent.ID]intent.Opening `json:"openings"`
}

// decodeBatch returns nil for a record that is no batch.
func decodeBatch(r *log.Record) *oldBatch {
	lines := bytes.Split(r.Data, []byte("\n"))
	batch, err := log.Decode[oldBatch](lines[0])
	if err != nil {
		return nil
	}
	batch.Seq, batch.Lines = r.Seq, lines[1:]
	return batch
}

func batchSigned(r *log.Record, by proof.Keys) bool {
	return by.Signed(fmt.Appendf(nil, "nodgate batch v1\nseq %d\nsha256:%x\n", r.Seq, sha256.Sum256(r.Data)), signatureOf(r))
}

// An oldBookmark is the part of format 1's bookmark that says how far the streams once reached.
type oldBookmark struct {
	After   uint64            `json:"after"`
	Reached map[string]uint64 `json:"reached"`
}
