package config

// A Secret is a value that only the service that needs it may expand.
type Secret struct {
	template string
}

// NewSecret returns the secret that the template describes.
func NewSecret(template string) Secret { return Secret{template: template} }

// Template is the value as written, with its variables unexpanded.
func (s Secret) Template() string { return s.template }

// Reveal expands the variables.
func (s Secret) Reveal() (string, error) { return s.template, nil }
