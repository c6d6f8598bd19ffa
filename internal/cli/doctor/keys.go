package doctor

import (
	"context"
	"slices"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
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
		// If the log cannot be read, the check of audit has said so.
		if head, err := auditLog(s).Head(ctx); err == nil && len(head.Keys) > 0 {
			inUse[keys.Audit] = keys.Fingerprint(proof.PublicKey(head.Keys[0]))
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
	if e.cfg.KeepsAccounts() && needs.Decision && inUse[keys.Account] != "" {
		held, err := dir.AccountPublics()
		e.key("key account.pub", keys.Account, held, err, inUse[keys.Account])
	}
	for _, name := range keys.All {
		check := "key " + string(name) + ".key"
		if name == keys.Audit {
			check = "key audit.N.key"
		}
		files, _ := dir.Files(name) // Reading the keys reports this.
		if len(files) > 0 && !needs.Has(name) {
			e.report(check, Warning, "remove it from this process's reach", "%s is here, and none of these services needs it", files[0])
		} else if len(files) > 0 && dir.FromCommand(name) {
			e.report(check, Warning, "delete it once keys.data_command prints the key", "%s is here, and is not used", files[0])
		}
		if needs.Has(name) && (name != keys.Account || e.cfg.KeepsAccounts()) {
			held, err := dir.Fingerprints(ctx, name)
			e.key(check, name, held, err, inUse[name])
		}
	}
}

func (e *exam) key(check string, name keys.Name, held []string, err error, inUse string) {
	fix := restore + "; if it is lost, run: nodgate keys recover " + string(name)
	switch {
	case err != nil && state.KeysDir(e.cfg).FromCommand(name):
		e.report(check, Failed, "run the command by hand as this user, in the configuration's directory", "%v", err)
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
