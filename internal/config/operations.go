package config

import (
	"net"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// NoMetrics is the value of metrics.listen that opens no listener.
const NoMetrics = "none"

// Metrics says where Prometheus metrics are served.
type Metrics struct {
	// Listen is empty if the file leaves the choice to nodgate.
	Listen string `yaml:"listen"`
}

// Admission says when new work is refused, so that what was accepted can end and be audited.
type Admission struct {
	AuditLag     time.Duration `yaml:"audit_lag" default:"5m"`
	ReserveBytes Size          `yaml:"reserve_bytes" default:"256MiB"`
	// MaxBytes is zero if only the limits that NATS and the disk report apply.
	MaxBytes Size `yaml:"max_bytes"`
}

func (d *decoder) checkMetrics(m Metrics) {
	if _, port, err := net.SplitHostPort(m.Listen); m.Listen != "" && m.Listen != NoMetrics && (err != nil || !endpoint.IsPort(port)) {
		d.fail(keyPath{"metrics", "listen"}, "is not a host and port; write it as 127.0.0.1:9464, or none")
	}
}

func (d *decoder) checkCheckpoints(c *endpoint.Checkpoints) {
	at := keyPath{"checkpoints"}
	switch {
	case c == nil:
	case c.File == "" && c.URL == "":
		d.fail(at, "names no destination; set file, url or both")
	case c.URL != "":
		d.checkSecureURL(c.URL, at.to("url"))
	}
}
