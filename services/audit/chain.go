package audit

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A KeySource returns the checkpoint keys that this process holds, newest first.
// It makes one only if it has none and the log is new.
type KeySource func(newLog bool) ([]ed25519.PrivateKey, error)

// A head is the newest batch, known to be signed by a key that this process
// holds. It never changes, and is all that extending the log takes.
type head struct {
	*auditlog.Batch
	// tree includes the batch's entries.
	tree   proof.Tree
	signer *proof.Signer
	// keys have signed this batch or earlier ones.
	keys proof.Keys
}

// A chain is the log in its store.
type chain struct {
	log  *auditlog.Log
	keys KeySource
	// shared, if set, holds a new key back until every replica has it.
	shared func(context.Context, ed25519.PublicKey) bool
}

// read returns the head. It starts a log if there is none, and hands it over to a
// newer key if there is one. known is a head that was read before, or nil.
func (c chain) read(ctx context.Context, known *head) (*head, error) {
	for {
		h, err := c.tryRead(ctx, known)
		if !errors.Is(err, log.ErrConflict) {
			return h, err
		}
	}
}

func (c chain) tryRead(ctx context.Context, known *head) (*head, error) {
	batch, err := c.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	if known != nil && (batch.Seq < known.Seq || batch.Seq == known.Seq && batch.Checkpoint != known.Checkpoint || len(batch.Keys) < len(known.Keys)) {
		return nil, fmt.Errorf("AUDIT no longer has batch %d as it was written; restore the store from a backup", known.Seq)
	}
	held, err := c.keys(batch.Seq == 0)
	if err != nil {
		return nil, err
	}
	if batch.Seq == 0 {
		return c.begin(ctx, held[0])
	}
	h, err := verify(batch, held)
	if err != nil {
		return nil, err
	}
	if newest := held[0].Public().(ed25519.PublicKey); newest.Equal(proof.PublicKey(h.Keys[0])) || c.shared != nil && !c.shared(ctx, newest) {
		return h, nil
	}
	return c.handOver(ctx, h, held[0], false)
}

// handOver has a key sign from the next batch on, unless it has had its turn. With compromised, the keys before it stop counting there.
func (c chain) handOver(ctx context.Context, h *head, key ed25519.PrivateKey, compromised bool) (*head, error) {
	newest, err := proof.NewSigner(h.keys[0].Name(), key)
	if err != nil {
		return nil, err
	}
	next := h.draft()
	var entries []entry.Entry
	if !slices.Contains(h.Keys, newest.Public) {
		next.signer, next.Keys = newest, slices.Concat([]string{newest.Public}, h.Keys)
		entries = append(entries, entry.Entry{ID: "key." + strconv.Itoa(len(next.Keys)), Time: time.Now().UTC(), Event: "key_rotated", Key: newest.Public})
	}
	next.Compromised = map[string]uint64{}
	maps.Copy(next.Compromised, h.Compromised)
	for i, old := range next.Keys[1:] {
		if _, known := h.Compromised[old]; compromised && !known {
			next.Compromised[old] = next.Seq
			entries = append(entries, entry.Entry{ID: fmt.Sprintf("key.%d.revoked", len(next.Keys)-1-i), Time: time.Now().UTC(), Event: "key_revoked", Key: old})
		}
	}
	if len(entries) == 0 {
		return h, nil
	}
	if next.keys, err = proof.ParseKeys(next.KeyList(next.Seq)); err == nil {
		err = next.add(entries...)
	}
	if err != nil {
		return nil, err
	}
	return c.commit(ctx, next)
}

// begin writes an empty batch, so that the log has a name and a checkpoint from the start.
func (c chain) begin(ctx context.Context, key ed25519.PrivateKey) (*head, error) {
	origin := "nodgate/" + randomName()
	signer, err := proof.NewSigner(origin, key)
	if err != nil {
		return nil, err
	}
	first := &auditlog.Batch{Seq: 1, Start: 1, Origin: origin, Keys: []string{signer.Public}}
	return c.commit(ctx, &draft{head: head{Batch: first, signer: signer, keys: proof.Keys{signer}}})
}

func randomName() string { return strings.ToLower(rand.Text()[:16]) }

// verify believes nothing in a batch until a held key is found to have signed it.
func verify(batch *auditlog.Batch, held []ed25519.PrivateKey) (*head, error) {
	if h := bySigner(batch); h != nil {
		for _, key := range held {
			if signer, err := proof.NewSigner(h.keys[0].Name(), key); err == nil && signer.Public == batch.Keys[0] {
				h.signer = signer
				return h, h.grow()
			}
		}
	}
	return nil, fmt.Errorf("batch %d, the head of AUDIT, is not signed by an audit key in this process's keys directory that still counts; "+
		"copy the newest audit key from the replica that has it, or if it is lost, run: nodgate keys recover audit. Otherwise treat the log as tampered with", batch.Seq)
}

// bySigner returns a head without a signer or its entries' leaves, or nil unless the key that the batch names has signed it.
func bySigner(batch *auditlog.Batch) *head {
	keys, err := proof.ParseKeys(batch.KeyList(batch.Seq))
	if err != nil {
		return nil
	}
	if named, err := proof.ParseKeys(batch.Keys[0]); err != nil || !batch.SignedBy(named) {
		return nil
	}
	return &head{Batch: batch, tree: batch.Before.Clone(), keys: keys}
}

// grow adds the batch's entries to the tree.
func (h *head) grow() error {
	leaves, err := leavesOf(h.Batch)
	for _, leaf := range leaves {
		h.tree.Append(leaf.Hash())
	}
	return err
}

func leavesOf(batch *auditlog.Batch) ([]proof.Leaf, error) {
	leaves := make([]proof.Leaf, len(batch.Lines))
	for i, line := range batch.Lines {
		tenant, err := tenantOf(line)
		if err != nil {
			return nil, err
		}
		leaves[i] = proof.NewLeaf(batch.Before.Size+int64(i), tenant, line)
	}
	return leaves, nil
}

func tenantOf(line []byte) (string, error) {
	var logged struct {
		Tenant string `json:"tenant"`
	}
	err := json.Unmarshal(line, &logged)
	return logged.Tenant, err
}

// reader checks all that it reads against a head.
func (c chain) reader(h *head) auditlog.Reader {
	return c.log.Reader(h.Batch, h.keys, h.signer)
}

// A draft is a batch that is being filled.
type draft struct {
	head
	summarizer entry.Summarizer
	bytes      int
}

func (h *head) draft() *draft {
	return &draft{head: head{tree: h.tree.Clone(), signer: h.signer, keys: h.keys, Batch: &auditlog.Batch{
		Seq: h.Seq + 1, Through: h.Through, Origin: h.Origin, Start: h.Start, Before: h.tree, Keys: h.Keys, Compromised: h.Compromised,
		Openings: map[intent.ID][]byte{},
	}}}
}

func (d *draft) add(entries ...entry.Entry) error {
	for _, logged := range entries {
		logged.Mask()
		logged.Index, logged.Nonce = uint64(d.tree.Size), rand.Text() //nolint:gosec // No size is negative.
		line, err := json.Marshal(&logged)
		if err != nil {
			return err
		}
		d.tree.Append(proof.NewLeaf(d.tree.Size, logged.Tenant, line).Hash())
		d.summarizer.Add(&logged)
		d.Lines, d.bytes = append(d.Lines, line), d.bytes+len(line)
	}
	return nil
}

// commit signs a draft and appends it. One that loses the race is never shown to
// anybody, so no two checkpoints that leave this package disagree.
func (c chain) commit(ctx context.Context, d *draft) (_ *head, err error) {
	d.Summary = d.summarizer.Summary
	if d.Checkpoint, err = d.signer.Checkpoint(d.Origin, d.tree); err != nil {
		return nil, err
	}
	if err := c.log.Append(ctx, d.Batch, d.signer); err != nil {
		return nil, err
	}
	_ = c.reader(&d.head).Index(ctx) // A receipt makes what is missing.
	return &d.head, nil
}

// A Succession says why an audit key is replaced.
type Succession struct {
	// Compromised stops the earlier keys from counting.
	Compromised bool
	// Lost, if set, is the key that signed the head. Somebody has vouched for it, since its file cannot.
	Lost ed25519.PublicKey
}

// HandOver has the newest key sign the log from now on, without waiting for an Auditor to take it up. It returns the keys before that one.
func HandOver(ctx context.Context, l *auditlog.Log, keys KeySource, why Succession) (earlier []ed25519.PublicKey, err error) {
	for {
		h, err := chain{log: l, keys: keys}.succeed(ctx, why)
		if errors.Is(err, log.ErrConflict) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, key := range h.Keys[1:] {
			earlier = append(earlier, proof.PublicKey(key))
		}
		return earlier, nil
	}
}

func (c chain) succeed(ctx context.Context, why Succession) (*head, error) {
	batch, err := c.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	h := bySigner(batch)
	if h != nil && why.Lost.Equal(proof.PublicKey(h.Keys[0])) {
		err = h.grow()
	} else {
		h, err = c.tryRead(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	held, err := c.keys(false)
	if err != nil {
		return nil, err
	}
	return c.handOver(ctx, h, held[0], why.Compromised)
}

// OpenOrigin starts a new tree, whose first entry holds the last checkpoint of the
// old one, and returns its name. A restore calls it before any Auditor starts: the
// old tree may have grown since the backup, and to extend it again would be a fork.
func OpenOrigin(ctx context.Context, l *auditlog.Log, keys KeySource) (string, error) {
	c := chain{log: l, keys: keys}
	old, err := c.read(ctx, nil)
	if err != nil {
		return "", err
	}
	next := old.draft()
	next.Origin, next.Start = old.signer.Name()+"/"+randomName(), next.Seq
	next.Before, next.tree = proof.Tree{}, proof.Tree{}
	if err := next.add(entry.Entry{ID: "origin", Time: time.Now().UTC(), Event: "origin_opened", Previous: old.Checkpoint}); err != nil {
		return "", err
	}
	h, err := c.commit(ctx, next)
	if err != nil {
		return "", err
	}
	return h.Origin, c.reader(h).Reindex(ctx)
}

// Through returns the last record of INTENTS that the log covers, by a head that one of the keys signed.
func Through(ctx context.Context, l *auditlog.Log, keys KeySource) (uint64, error) {
	batch, err := l.Head(ctx)
	if err != nil || batch.Seq == 0 {
		return 0, err
	}
	held, err := keys(false)
	if err != nil {
		return 0, err
	}
	h, err := verify(batch, held)
	if err != nil {
		return 0, err
	}
	return h.Through, nil
}
