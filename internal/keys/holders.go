package keys

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"reflect"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	holderSubjects = "nodgate.holder."
	// A process repeats what it holds at holderRenewal, and counts as gone after holderLease.
	holderRenewal = 5 * time.Second
	holderLease   = 3 * holderRenewal
)

// A holding is which keys a process has files for. It only makes a rotation wait, and is never authority.
type holding struct {
	Process string `json:"process"`
	// Fingerprints has a list for each kind of file that the process needs, such as decision.pub.
	Fingerprints map[string][]string `json:"fingerprints"`
}

// A Holder tells a rotation which keys this process has, so that none is put in force before every process can use it.
type Holder struct {
	ring    *Ring
	log     log.Log
	subject string
	process string

	said holding
	at   time.Time
}

// NewHolder takes a description by which an operator finds the process.
func (r *Ring) NewHolder(holders log.Log, process string) *Holder {
	return &Holder{ring: r, log: holders, subject: holderSubjects + rand.Text(), process: process}
}

// Announce writes what the process holds, if that has changed or is due again.
func (h *Holder) Announce(ctx context.Context) error {
	now := holding{Process: h.process, Fingerprints: map[string][]string{}}
	// A file that cannot be read is as good as missing.
	publics, _ := h.ring.Dir.Public()
	now.Fingerprints[kind(Decision, public)] = fingerprints(publics)
	if h.ring.needs.Decision {
		now.Fingerprints[kind(Account, public)], _ = h.ring.Dir.AccountPublics()
	}
	for _, name := range All {
		if h.ring.needs.Has(name) && !h.ring.Dir.FromCommand(name) {
			now.Fingerprints[kind(name, private)], _ = h.ring.Dir.Fingerprints(ctx, name)
		}
	}
	if reflect.DeepEqual(now, h.said) && time.Since(h.at) < holderRenewal {
		return nil
	}
	return h.say(ctx, now)
}

// Leave spares a rotation the wait for this process's lease.
func (h *Holder) Leave(ctx context.Context) error { return h.say(ctx, holding{}) }

func (h *Holder) say(ctx context.Context, now holding) error {
	revision, err := h.log.End(ctx, h.subject)
	if err == nil {
		_, err = log.PutFor(ctx, h.log, h.subject, revision, now, holderLease)
	}
	if err == nil {
		h.said, h.at = now, time.Now()
	}
	return err
}

func kind(name Name, half string) string { return string(name) + "." + half }

// Lacking returns the running processes that need a key and have no file with its fingerprint.
func Lacking(ctx context.Context, holders log.Log, name Name, fingerprint string) ([]string, error) {
	return processes(ctx, holders, func(h *holding) bool {
		return slices.ContainsFunc([]string{private, public}, func(half string) bool {
			held, needed := h.Fingerprints[kind(name, half)]
			return needed && !slices.Contains(held, fingerprint)
		})
	})
}

// Holding returns the running processes that have a file with the secret half of a key.
func Holding(ctx context.Context, holders log.Log, name Name, fingerprint string) ([]string, error) {
	return processes(ctx, holders, func(h *holding) bool { return slices.Contains(h.Fingerprints[kind(name, private)], fingerprint) })
}

// Running returns all the processes that have been heard from lately.
func Running(ctx context.Context, holders log.Log) ([]string, error) {
	return processes(ctx, holders, func(h *holding) bool { return h.Process != "" })
}

func processes(ctx context.Context, holders log.Log, wanted func(*holding) bool) (found []string, err error) {
	for record, err := range log.All(ctx, holders, holderSubjects+"*", 1) {
		if err != nil {
			return nil, err
		}
		h, _ := log.Decode[holding](record.Data) // One that cannot be read needs nothing.
		if time.Since(record.At) < holderLease && wanted(h) {
			found = append(found, h.Process)
		}
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

// Fingerprints returns those of the keys with a name whose secret half is here, newest first.
func (d Dir) Fingerprints(ctx context.Context, name Name) ([]string, error) {
	if name == Call || name == Data {
		secrets, err := d.Secrets(ctx, name)
		return fingerprints(secrets), err
	}
	privates, err := d.Private(name)
	if err != nil {
		return nil, err
	}
	var publics []ed25519.PublicKey
	for _, key := range privates {
		publics = append(publics, key.Public().(ed25519.PublicKey))
	}
	return fingerprints(publics), nil
}

func fingerprints[Key ~[]byte](keys []Key) (all []string) {
	for _, key := range keys {
		all = append(all, Fingerprint(key))
	}
	return all
}

// HoldsPublic reports whether a file has the public half of the decision key with a fingerprint.
func (d Dir) HoldsPublic(fingerprint string) (bool, error) {
	held, err := d.Public()
	return slices.Contains(fingerprints(held), fingerprint), err
}
