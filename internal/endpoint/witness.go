package endpoint

import "time"

// Checkpoints says where, outside NATS, the audit log's checkpoints are sent.
type Checkpoints struct {
	File    string            `yaml:"file" as:"path"`
	URL     string            `yaml:"url"`
	Headers map[string]Secret `yaml:"headers"`
	Every   time.Duration     `yaml:"every" default:"1m" max:"24h"`
}
