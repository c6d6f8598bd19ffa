package config

import (
	"net/url"
	"strings"
)

// isNATSURL reports whether text is a comma-separated list of servers. The
// client's own error would quote the password.
func isNATSURL(text string) bool {
	for server := range strings.SplitSeq(text, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" {
			return false
		}
		switch u.Scheme {
		case "nats", "tls", "ws", "wss":
		default:
			return false
		}
	}
	return true
}
