package audit

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
)

func (a *Auditor) receipt(r *http.Request, viewer intent.Principal) (*proof.Receipt, error) {
	return a.prove(r, viewer, false)
}

func (a *Auditor) evidence(r *http.Request, viewer intent.Principal) (*proof.Receipt, error) {
	return a.prove(r, viewer, true)
}

func (a *Auditor) prove(r *http.Request, viewer intent.Principal, withEvidence bool) (*proof.Receipt, error) {
	ctx := r.Context()
	h, err := a.currentHead(ctx)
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
	receipt, opening, err := a.chain.receipt(ctx, h, events)
	if err != nil {
		return nil, err
	}
	first := events[0].Entry
	found, err := a.inquire(ctx, relay.Inquiry{Token: identity.Token(r), Intent: first.Intent, Tool: first.Tool, Opening: opening, Evidence: withEvidence})
	if err != nil {
		return nil, err
	}
	if receipt.Opening = found.Opening; withEvidence {
		receipt.Evidence = &proof.Evidence{}
		if found.Call != nil && found.Call.Digest(first.Intent) == first.Digest {
			receipt.Evidence.Call, receipt.Evidence.Approvers, receipt.Evidence.Findings = found.Call, found.Approvers, found.Findings
		}
		if receipt.Evidence.Policy, err = a.opts.Notes.PolicyText(ctx, first.Policy); err != nil {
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
			if logged.OfIntent() {
				events = append(events, located{logged, page.Places[i].Batch})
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

// receipt returns one that lacks its opening, and that opening as it is sealed.
func (c chain) receipt(ctx context.Context, h *head, events []located) (receipt *proof.Receipt, opening []byte, err error) {
	receipt = &proof.Receipt{Intent: events[0].Intent}
	var p *prover
	for _, event := range events {
		if p == nil || event.seq > p.last.Seq {
			last, err := c.lastBatch(ctx, h, func(b *auditlog.Batch) bool { return b.Start <= event.seq })
			if err != nil {
				return nil, nil, err
			}
			p = &prover{chain: c, head: h, last: last, spans: map[uint64]*span{}}
			receipt.Logs = append(receipt.Logs, proof.Excerpt{Checkpoint: last.Checkpoint})
		}
		index := int64(event.Index) //nolint:gosec // A batch that does not hold it is refused.
		batch, err := p.holder(ctx, index)
		if err != nil {
			return nil, nil, err
		}
		path, err := p.path(ctx, index)
		if err != nil {
			return nil, nil, err
		}
		excerpt := &receipt.Logs[len(receipt.Logs)-1]
		excerpt.Entries = append(excerpt.Entries, proof.Inclusion{Entry: batch.Lines[index-batch.Before.Size], Proof: path})
		if sealed, ok := batch.Openings[receipt.Intent]; ok {
			opening = sealed
		}
	}
	return receipt, opening, nil
}

// A prover finds the hashes of one origin's tree. None is stored by itself: the
// batch with a subtree's last leaf has the frontier from which its root follows.
type prover struct {
	chain
	head *head
	last *auditlog.Batch
	// spans spares a receipt's binary searches from reading a batch twice.
	spans map[uint64]*span
}

type span struct {
	*auditlog.Batch
	leaves []proof.Leaf
}

// holder returns the batch with the entry at index.
func (p *prover) holder(ctx context.Context, index int64) (*span, error) {
	for low, high := p.last.Start, p.last.Seq; low <= high; {
		middle := low + (high-low)/2
		s, read := p.spans[middle]
		if !read {
			batch, err := p.reader(p.head).Batch(ctx, middle)
			if err != nil {
				return nil, err
			}
			s = &span{Batch: batch}
			p.spans[middle] = s
		}
		switch {
		case index < s.Before.Size:
			high = middle - 1
		case index >= s.Size():
			low = middle + 1
		default:
			return s, nil
		}
	}
	return nil, errors.New("no batch holds an entry that a search found")
}

func (p *prover) subtree(ctx context.Context, height int, n int64) (tlog.Hash, error) {
	last := (n+1)<<height - 1
	s, err := p.holder(ctx, last)
	if err != nil {
		return tlog.Hash{}, err
	}
	if s.leaves == nil {
		if s.leaves, err = leavesOf(s.Batch); err != nil {
			return tlog.Hash{}, err
		}
	}
	tree, at := s.Before.Clone(), last-s.Before.Size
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

// inquire has the approver service open what this one cannot.
func (a *Auditor) inquire(ctx context.Context, ask relay.Inquiry) (relay.Disclosure, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	found, err := relay.Disclose.Ask(ctx, a.opts.Approver, ask)
	if err != nil {
		return found, intent.Refuse(intent.CodeUnavailable, "A receipt needs the approver service, which did not answer. Try again later.")
	} else if found.Refusal != nil {
		return found, found.Refusal
	}
	return found, nil
}
