package audit

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

func (a *Auditor) receipt(r *http.Request, viewer intent.Principal) (*proof.Receipt, error) {
	return a.prove(r, viewer, false)
}

func (a *Auditor) evidence(r *http.Request, viewer intent.Principal) (*proof.Receipt, error) {
	return a.prove(r, viewer, true)
}

func (a *Auditor) prove(r *http.Request, viewer intent.Principal, withEvidence bool) (*proof.Receipt, error) {
	ctx := r.Context()
	h, err := a.headFor(ctx, viewer)
	if err != nil {
		return nil, err
	}
	filter, err := entry.ParseFilter(viewer.Tenant, func(name string) string { return map[string]string{"intent": r.PathValue("id")}[name] })
	if err != nil {
		return nil, err
	}
	events, err := a.eventsOf(ctx, h, filter)
	if err != nil {
		return nil, err
	}
	receipt, err := a.chain.receipt(ctx, h, events)
	if err != nil {
		return nil, err
	}
	if withEvidence {
		if receipt.Evidence, err = a.gather(ctx, viewer, events[0].Entry); err != nil {
			return nil, err
		}
	}
	return receipt, h.signer.Seal(receipt)
}

// A located entry knows its batch.
type located struct {
	entry.Entry
	seq uint64
}

// eventsOf returns the entries of one intent's own events, up to the head and oldest first.
// The seal will say that they are all, so the search is one that checks what it reads.
func (a *Auditor) eventsOf(ctx context.Context, h *head, filter entry.Filter) (events []located, err error) {
	for cursor, more := "", filter.Intent != ""; more; more = cursor != "" {
		page, err := a.chain.reader(h).Search(ctx, filter, cursor, 1000)
		if err != nil {
			return nil, err
		}
		for i, logged := range page.Entries {
			if logged.Digest != "" {
				events = append(events, located{logged, page.Batches[i]})
			}
		}
		cursor = page.Next
	}
	if len(events) == 0 {
		return nil, intent.Refuse(intent.CodeNotFound, "The audit log has no such intent in your tenant.")
	}
	if slices.ContainsFunc(events, func(e located) bool { return e.Intent != events[0].Intent }) {
		return nil, intent.Refuse(intent.CodeInvalid, "More than one intent's ID starts that way; give more of it.")
	}
	slices.Reverse(events)
	return events, nil
}

func (c chain) receipt(ctx context.Context, h *head, events []located) (*proof.Receipt, error) {
	receipt := &proof.Receipt{Intent: events[0].Intent}
	var p *prover
	for _, event := range events {
		if p == nil || event.seq > p.last.Seq {
			last, err := c.lastBatch(ctx, h, func(b *store.AuditBatch) bool { return b.Start <= event.seq })
			if err != nil {
				return nil, err
			}
			p = &prover{chain: c, head: h, last: last, spans: map[uint64]span{}}
			receipt.Logs = append(receipt.Logs, proof.Excerpt{Checkpoint: last.Checkpoint})
		}
		index := int64(event.Index) //nolint:gosec // A batch that does not hold it is refused.
		batch, err := p.holder(ctx, index)
		if err != nil {
			return nil, err
		}
		path, err := p.path(ctx, index)
		if err != nil {
			return nil, err
		}
		log := &receipt.Logs[len(receipt.Logs)-1]
		log.Entries = append(log.Entries, proof.Inclusion{Entry: batch.Lines[index-batch.Before.Size], Proof: path})
		if opening, ok := batch.Openings[receipt.Intent]; ok {
			receipt.Opening = opening
		}
	}
	return receipt, nil
}

// A prover finds the hashes of one origin's tree. None is stored by itself: the
// batch with a subtree's last leaf has the frontier from which its root follows.
type prover struct {
	chain
	head *head
	last *store.AuditBatch
	// spans spares a receipt's binary searches from reading a batch twice.
	spans map[uint64]span
}

type span struct {
	*store.AuditBatch
	leaves []proof.Leaf
}

// holder returns the batch with the entry at index.
func (p *prover) holder(ctx context.Context, index int64) (*store.AuditBatch, error) {
	for low, high := p.last.Start, p.last.Seq; low <= high; {
		middle := low + (high-low)/2
		s, read := p.spans[middle]
		if !read {
			var err error
			if s.AuditBatch, err = p.reader(p.head).Batch(ctx, middle); err != nil {
				return nil, err
			}
			p.spans[middle] = s
		}
		switch {
		case index < s.Before.Size:
			high = middle - 1
		case index >= s.Size():
			low = middle + 1
		default:
			return s.AuditBatch, nil
		}
	}
	return nil, errors.New("no batch holds an entry that a search found")
}

func (p *prover) subtree(ctx context.Context, height int, n int64) (tlog.Hash, error) {
	last := (n+1)<<height - 1
	batch, err := p.holder(ctx, last)
	if err != nil {
		return tlog.Hash{}, err
	}
	s := p.spans[batch.Seq]
	if s.leaves == nil {
		if s.leaves, err = leavesOf(batch); err != nil {
			return tlog.Hash{}, err
		}
		p.spans[batch.Seq] = s
	}
	tree, at := batch.Before.Clone(), last-batch.Before.Size
	for _, leaf := range s.leaves[:at] {
		tree.Append(leaf.Hash())
	}
	return tree.Subtree(s.leaves[at].Hash(), height), nil
}

func (p *prover) path(ctx context.Context, index int64) (tlog.RecordProof, error) {
	return tlog.ProveRecord(p.last.Size(), index, tlog.HashReaderFunc(func(wanted []int64) (hashes []tlog.Hash, err error) {
		hashes = make([]tlog.Hash, len(wanted))
		for i := 0; err == nil && i < len(wanted); i++ {
			height, n := tlog.SplitStoredHashIndex(wanted[i])
			hashes[i], err = p.subtree(ctx, height, n)
		}
		return hashes, err
	}))
}

// gather returns what is still retained about an intent, and records who asked.
func (a *Auditor) gather(ctx context.Context, viewer intent.Principal, first entry.Entry) (evidence *proof.Evidence, err error) {
	a.opts.Notes.Note(entry.Activity{
		Action: entry.EvidenceExported, Tenant: viewer.Tenant, Subject: viewer.Subject, Client: viewer.Client, Tool: first.Tool, Intent: first.Intent,
	})
	if err := a.opts.Notes.Flush(ctx); err != nil {
		return nil, err
	}
	evidence = &proof.Evidence{}
	if evidence.Policy, err = a.opts.Store.PolicyText(ctx, first.Policy); err != nil {
		return nil, err
	}
	in, err := a.opts.Intents.Get(ctx, intent.Ref{Tenant: viewer.Tenant, ID: first.Intent})
	if errors.Is(err, intent.ErrNotFound) || err == nil && in.Digest != first.Digest {
		return evidence, nil
	} else if err != nil {
		return nil, err
	}
	evidence.Call = &proof.Call{Call: in.Call, Summary: in.Summary, Salt: in.Salt}
	for _, d := range in.Decisions {
		evidence.Approvers = append(evidence.Approvers, proof.Approver{Subject: d.By.Subject, Name: d.By.Name, Verdict: d.Verdict, Reason: d.Reason})
	}
	return evidence, nil
}
