package doctor

import (
	"context"
	"crypto/ed25519"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/embedded"
)

const (
	restore    = "copy the file from a process that works, or from your copy of the keys"
	unreadable = "make it readable by this user alone; if it is damaged, " + restore
)

// keys holds each key against what the store has in force or, if that cannot be opened, against what the gateway last found there.
func (e *exam) keys(ctx context.Context, s *store.Store) {
	dir, needs, inUse := state.KeysDir(e.cfg), gateway.KeysNeeded(e.Services), state.ReadKeysInUse(e.cfg.DataDir)
	if s != nil {
		var err error
		if inUse, err = keys.InUse(ctx, s.Log(store.Keys)); err != nil {
			e.report("keys", Unchecked, "let this NATS user read the stream KEYS", "%v", err)
			return
		}
	}
	publics, err := dir.Public()
	var held []string
	for _, key := range publics {
		held = append(held, keys.Fingerprint(key))
	}
	if e.key("key decision.pub", keys.Decision, held, err, inUse[keys.Decision]); inUse[keys.Decision] == "" && len(held) > 0 {
		inUse = state.KeysInUse{keys.Decision: held[0]}
	}
	for _, k := range []struct {
		name   keys.Name
		needed bool
	}{{keys.Decision, needs.Decision}, {keys.Call, needs.Call}, {keys.Data, needs.Data}} {
		check := "key " + string(k.name) + ".key"
		if files, _ := dir.Files(k.name); !k.needed && len(files) > 0 {
			e.report(check, Warning, "remove it from this process's reach", "%s is here, and none of these services needs it", files[0])
		} else if k.needed {
			held, err := dir.Fingerprints(ctx, k.name)
			e.key(check, k.name, held, err, inUse[k.name])
		}
	}
	e.auditKeys(ctx, s, e.cfg.NATS == nil && embedded.Exists(e.cfg.DataDir))
}

func (e *exam) key(check string, name keys.Name, held []string, err error, inUse string) {
	fix := restore + "; if it is lost, run: nodgate keys recover " + string(name)
	switch {
	case err != nil:
		e.report(check, Failed, unreadable, "%v", err)
	case len(held) == 0 && inUse != "":
		e.report(check, Failed, fix, "it is missing, and the store has been used with it")
	case len(held) == 0:
		e.report(check, Unchecked, "start nodgate serve, which makes the keys of a new store", "it does not exist yet")
	case inUse == "":
		e.ok(check, "can be read")
	case !slices.Contains(held, inUse):
		e.report(check, Failed, fix, "it is not the key that this store uses")
	default:
		e.ok(check, "matches the store's fingerprint")
	}
}

// auditKeys looks for the key that signed the log last, since only that can hand over to another.
func (e *exam) auditKeys(ctx context.Context, s *store.Store, used bool) {
	const check = "key audit.N.key"
	held, err := state.KeysDir(e.cfg).Private(keys.Audit)
	if !e.runs(gateway.Audit) {
		if len(held) > 0 {
			e.report(check, Warning, "remove it from this process's reach", "it is here, and only the audit service needs it")
		}
		return
	}
	signing := ""
	if s != nil {
		// If the log cannot be read, the check of audit has said so.
		if head, err := auditLog(s).Head(ctx); err == nil && len(head.Keys) > 0 {
			signing = head.Keys[0]
		}
	}
	name, _, _ := strings.Cut(signing, "+")
	signs := func(key ed25519.PrivateKey) bool {
		signer, err := proof.NewSigner(name, key)
		return err == nil && signer.Public == signing
	}
	switch {
	case err != nil:
		e.report(check, Failed, unreadable, "%v", err)
	case len(held) == 0 && (used || signing != ""):
		e.report(check, Failed, restore, "it is missing, and the store has been used with it")
	case len(held) == 0:
		e.report(check, Unchecked, "start nodgate serve, which makes the keys of a new store", "it does not exist yet")
	case signing == "":
		e.ok(check, "can be read")
	case !slices.ContainsFunc(held, signs):
		e.report(check, Failed, restore, "none of the keys here is the one that signs the audit log")
	default:
		e.ok(check, "signs the audit log")
	}
}
