package upgrade

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/budgets"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// rewritten lists the streams that are copied record by record, which are those of a format 1 backup.
var rewritten = []string{store.Meta, store.Channels, store.Audit, store.Intents, store.Ledger}

// A tally counts what has been rewritten.
type tally struct {
	Intents      int `json:"intents"`
	Directives   int `json:"directives"`
	Reservations int `json:"reservations"`
	Batches      int `json:"batches"`
	// ForgedDirectives counts the records among the directives that the decision key had not signed.
	ForgedDirectives int `json:"forged_directives"`
	// Unreadable counts the events and audit batches that format 1 could not read or verify either.
	Unreadable int `json:"unreadable"`
}

// A rewriter turns format 1's records into today's.
type rewriter struct {
	oldKeys
	chain  *keys.Chain
	sheets *keysheets.Numbered
	survey *intents.Survey
	// largest is the size of the largest record that NATS takes.
	largest int64
	tally   tally
}

// newRewriter makes KEYS, which must not exist.
func newRewriter(ctx context.Context, conn *store.Conn, old oldKeys, dir keys.Dir) (*rewriter, error) {
	if err := create(ctx, conn, conn.Config(store.Keys)); err != nil {
		return nil, err
	}
	keysLog := log.NewStream(conn.JetStream, store.Keys, conn.Replicas)
	chain, err := keys.Adopt(ctx, dir, keysLog, old.decision.Public().(ed25519.PublicKey), old.call)
	return &rewriter{oldKeys: old, chain: chain, sheets: keysheets.NewNumbered(keysLog), survey: intents.NewSurvey(chain), largest: conn.MaxPayload()}, err
}

// rewrite writes a stream's snapshot in today's format, and stores its intents' keys. It returns the size that NATS will count.
func (w *rewriter) rewrite(ctx context.Context, stream string, out io.Writer, snapshot io.Reader) (stored int64, err error) {
	err = rewriteSnapshot(out, snapshot, func(r *log.Record) (keep bool, err error) {
		var event *intent.Event
		switch keep = true; {
		case stream == store.Meta:
			keep, err = rewriteMeta(r)
		case stream == store.Audit:
			err = w.sealBatch(r)
		case directives.Holds(r):
			err = w.sealDirective(r)
		case strings.HasPrefix(r.Subject, intentSubjects):
			event, err = w.sealEvent(ctx, r)
		case strings.HasPrefix(r.Subject, accountSubjects):
			w.sealReservation(r)
		}
		if stream == store.Intents {
			w.survey.See(ctx, *r, event)
		}
		size := int64(len(encodeHeader(r.Header)) + len(r.Data))
		if stored += size + int64(len(r.Subject)) + recordOverhead; err == nil && size > w.largest {
			err = fmt.Errorf("record %d takes %d bytes once it is sealed; raise max_payload on the NATS servers", r.Seq, size)
		}
		return keep, errors.Join(err, context.Cause(ctx))
	})
	if err == nil {
		err = w.sheets.Flush(ctx)
	}
	return stored, err
}

// recordOverhead is what NATS stores with each record.
const recordOverhead = 34

// rewriteMeta keeps of the bookmark only what finds lost records. Each view now has its own, and KEYS has the keys.
func rewriteMeta(r *log.Record) (keep bool, err error) {
	if r.Subject != bookmarkSubject {
		return !strings.HasPrefix(r.Subject, fingerprintSubjects) && !strings.HasPrefix(r.Subject, retentionSubjects), nil
	}
	mark, _ := log.Decode[oldBookmark](r.Data) // One that cannot be read vouches for nothing.
	extent := store.Extent{Streams: map[string]uint64{store.Intents: mark.After}}
	maps.Copy(extent.Streams, mark.Reached)
	r.Subject = store.ExtentSubject
	r.Data, err = log.Encode(extent)
	return true, err
}

// unreadable stands for a record that could not be read, and may have held text.
var unreadable = []byte("unreadable in format 1")

// sealEvent numbers an intent's key by the place where the intent began. Each event names that, so nothing is remembered.
func (w *rewriter) sealEvent(ctx context.Context, r *log.Record) (*intent.Event, error) {
	e, err := log.Decode[intent.Event](r.Data)
	if err != nil {
		w.tally.Unreadable++
		r.Data = unreadable
		return nil, nil //nolint:nilerr // It stays as unreadable as it was.
	}
	var slot keysheets.Slot
	var salt []byte
	if e.Request != nil {
		w.tally.Intents++
		e.Request.Format1 = true
		slot, salt, err = w.sheets.Make(ctx, r.Seq)
	} else {
		// If retention had begun to remove the intent, there is no key, and the text is left out.
		slot, salt, err = w.sheets.Find(ctx, r.Number(originHeader))
	}
	if err == nil {
		r.Data, _, err = intents.Encode(e, w.chain, slot, salt)
	}
	return e, err
}

// sealDirective turns a forged directive, which format 1 ignored, into notes that say nothing: today it would halt the
// tenant. If it was a real one that has been damaged, the next directive's number still shows the gap.
func (w *rewriter) sealDirective(r *log.Record) (err error) {
	write := notes.Empty()
	if e := w.directive(r); e != nil {
		w.tally.Directives++
		write, err = directives.Encode(e, r.After(), w.decision, w.chain)
	} else {
		w.tally.ForgedDirectives++
	}
	r.Subject, r.Header, r.Data = write.Subject, write.Header, write.Data
	return err
}

// sealReservation keeps the record's TTL, which counts from its time.
func (w *rewriter) sealReservation(r *log.Record) {
	w.tally.Reservations++
	r.Subject = budgets.AccountSubject(w.chain, strings.TrimPrefix(r.Subject, accountSubjects))
	r.Data = budgets.Seal(w.chain, r.Subject, r.Data)
}

// sealBatch leaves the entries and the checkpoint as they are, so that exports and receipts still fit the log.
// It signs only a batch whose old signature holds. Any other keeps its entries, for whoever looks into it.
func (w *rewriter) sealBatch(r *log.Record) error {
	old := decodeBatch(r)
	if old == nil {
		w.tally.Unreadable++
		r.Data = unreadable
		return nil
	}
	if !batchSigned(r, w.auditors) {
		w.tally.Unreadable++
		delete(r.Header, signatureHeader)
		data, err := old.Data()
		r.Data = data
		return err
	}
	entries, err := old.Entries()
	if err != nil {
		return err
	}
	old.Openings = map[intent.ID][]byte{}
	for _, logged := range entries {
		if opening, has := old.Clear[logged.Intent]; has && logged.Event == string(intent.EventRequested) {
			if old.Openings[logged.Intent], err = intents.SealOpening(w.chain, intent.Ref{Tenant: logged.Tenant, ID: logged.Intent}, opening); err != nil {
				return err
			}
		}
	}
	w.tally.Batches++
	write, err := old.Sign(w.auditor)
	r.Header, r.Data = write.Header, write.Data
	return err
}
