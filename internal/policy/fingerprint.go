package policy

// Fingerprint identifies the whole configuration that the policy was compiled from. It reads all of that.
func (p *Policy) Fingerprint() string { return p.cfg.Fingerprint() }
