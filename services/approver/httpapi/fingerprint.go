package httpapi

import (
	"sync"

	"github.com/nodgate/nodgate/internal/policy"
)

// A fingerprint is that of the latest policy, which every list would otherwise read whole.
type fingerprint struct {
	mu     sync.Mutex
	policy *policy.Policy
	text   string
}

func (f *fingerprint) of(p *policy.Policy) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.policy != p {
		f.policy, f.text = p, p.Fingerprint()
	}
	return f.text
}
