package personal

import (
	"crypto/hmac"
	"crypto/sha256"
	jsonv1 "encoding/json"
	"fmt"
	"os"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// fingerprint changes with what may be called, and with who may decide.
func fingerprint(cfg *config.Config) (string, error) {
	compiled, err := policy.Compile(cfg)
	if err != nil {
		return "", err
	}
	deciders, err := jsonv1.Marshal([]any{cfg.Issuers, cfg.Slack, cfg.Mattermost})
	parts := []string{compiled.Version, string(deciders)}
	for _, issuer := range cfg.Issuers {
		key, _ := os.ReadFile(issuer.PublicKey) // An issuer can do without one.
		parts = append(parts, string(key))
	}
	return intent.Hash(parts...), err
}

// seal keeps a process without the passphrase from saying that the person has seen a policy.
func (k *Key) seal(fingerprint string) []byte {
	mac := hmac.New(sha256.New, k.private.Seed())
	mac.Write([]byte("policy seen " + fingerprint))
	return fmt.Appendf(nil, "%x\n", mac.Sum(nil))
}

// PolicyChanged reports whether the running gateway's policy is another than the person saw last. If so, seen records that they know.
func (k *Key) PolicyChanged() (changed bool, seen func() error) {
	current := k.home.running().Policy
	last, _ := os.ReadFile(k.home.Path(seenFile)) // One that has gone is a change too.
	return current != "" && !hmac.Equal(last, k.seal(current)), func() error { return k.home.replace(seenFile, k.seal(current)) }
}
