package notes

import (
	"context"
	"errors"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

const policySubjects = "$KV.META.policy."

// KeepPolicy has the text of a policy that is in use stored, for evidence.
func (n *Notebook) KeepPolicy(version, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.policies[version] {
		n.policies[version], n.unkept = true, append(n.unkept, text)
	}
}

func (n *Notebook) keepPolicies(ctx context.Context) error {
	n.mu.Lock()
	texts := n.unkept
	n.mu.Unlock()
	for _, text := range texts {
		_, err := n.Meta.Append(ctx, log.NewWrite(policySubjects+intent.PolicyVersion(text), 0, []byte(text)))
		if errors.Is(err, log.ErrRejected) {
			// Trying again would fail every flush, and so refuse every ungated write.
			n.Logger.Error("a tool's policy is too large for NATS, so evidence will lack its text; raise max_payload", "bytes", len(text))
		} else if err != nil && !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unkept = n.unkept[len(texts):]
	return nil
}

// PolicyText returns the text of a version of a tool's policy, or "".
func (n *Notebook) PolicyText(ctx context.Context, version string) (string, error) {
	record, err := n.Meta.Last(ctx, policySubjects+version)
	if record == nil || intent.PolicyVersion(string(record.Data)) != version {
		return "", err
	}
	return string(record.Data), nil
}
