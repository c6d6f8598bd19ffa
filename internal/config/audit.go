package config

import "time"

// Checkpoints says where, outside NATS, the audit log's checkpoints are sent.
type Checkpoints struct {
	File    string            `yaml:"file" as:"path"`
	URL     string            `yaml:"url"`
	Headers map[string]Secret `yaml:"headers"`
	Every   time.Duration     `yaml:"every" default:"1m" max:"24h"`
}

func (d *decoder) checkCheckpoints(c *Checkpoints) {
	at := keyPath{"checkpoints"}
	switch {
	case c == nil:
	case c.File == "" && c.URL == "":
		d.fail(at, "names no destination; set file, url or both")
	case c.URL != "":
		if _, err := parseSecureURL(c.URL); err != nil {
			d.fail(at.to("url"), "%v", err)
		}
	}
}
