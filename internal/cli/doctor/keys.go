package doctor

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/internal/store"
)

// A keyFile is one file of the keys directory.
type keyFile struct {
	file, name string
	// service is empty if every process needs the file.
	service gateway.Service
	// read returns what the key's fingerprint is made from.
	read func(path string) ([]byte, error)
}

const (
	restore    = "copy the file from a process that works, or from a backup"
	unreadable = "make it readable by this user alone; if it is damaged, " + restore
)

var keyFiles = []keyFile{
	{"decision.pub", "decision", "", func(path string) ([]byte, error) { return keyfile.ReadPublic(path) }},
	{"decision.key", "decision", gateway.Approver, publicHalf},
	{"call.key", "call", gateway.MCP, keyfile.ReadSecret},
}

func publicHalf(path string) ([]byte, error) {
	key, err := keyfile.ReadPrivate(path)
	if err != nil {
		return nil, err
	}
	return key.Public().(ed25519.PublicKey), nil
}

// keys compares each key with the store's fingerprint of it, if the store is at hand, and each half with the other.
func (e *exam) keys(ctx context.Context, s *store.Store) {
	_, err := os.Stat(filepath.Join(e.cfg.DataDir, "jetstream"))
	embeddedData := e.cfg.NATS == nil && err == nil
	known := map[string]string{}
	for _, k := range keyFiles {
		check, path := "key "+k.file, filepath.Join(e.cfg.DataDir, "keys", k.file)
		key, err := k.read(path)
		if k.service != "" && !e.runs(k.service) {
			if !errors.Is(err, fs.ErrNotExist) {
				e.report(check, Warning, "remove it from this process's reach", "%s is here, and only the %s service needs it", path, k.service)
			}
			continue
		}
		recorded := ""
		if s != nil {
			var readErr error
			if recorded, readErr = s.Fingerprint(ctx, k.name); readErr != nil {
				e.report(check, Unchecked, "let this NATS user read the META bucket", "%v", readErr)
				continue
			}
		}
		switch fingerprint := gateway.Fingerprint(key); {
		case errors.Is(err, fs.ErrNotExist) && (recorded != "" || embeddedData || known[k.name] != ""):
			e.report(check, Failed, restore, "%s is missing, and the store has been used with it", path)
		case errors.Is(err, fs.ErrNotExist):
			e.report(check, Unchecked, "start nodgate serve, which makes the keys of a new store", "%s does not exist yet", path)
		case err != nil:
			e.report(check, Failed, unreadable, "%v", err)
		case recorded != "" && recorded != fingerprint:
			e.report(check, Failed, restore, "%s is not the key that this store's other processes use", path)
		case recorded == "" && known[k.name] != "" && known[k.name] != fingerprint:
			e.report(check, Failed, restore, "%s does not match its public half", path)
		case recorded != "":
			e.ok(check, "matches the store's fingerprint")
		default:
			known[k.name] = fingerprint
			e.ok(check, "can be read")
		}
	}
	e.auditKeys(ctx, s, embeddedData)
}

// auditKeys looks for the key that signed the log last, since only that can hand over to another.
func (e *exam) auditKeys(ctx context.Context, s *store.Store, used bool) {
	const check = "key audit.N.key"
	held, err := gateway.AuditKeys(e.cfg)
	if !e.runs(gateway.Audit) {
		if len(held) > 0 {
			e.report(check, Warning, "remove it from this process's reach", "it is here, and only the audit service needs it")
		}
		return
	}
	signing := ""
	if s != nil {
		// If the log cannot be read, the check of audit has said so.
		if head, err := s.AuditHead(ctx); err == nil && len(head.Keys) > 0 {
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
