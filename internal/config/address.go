package config

import (
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

var (
	plainPath = regexp.MustCompile(`^(/[\w~-][\w.~-]*)*/*$`)
	// ownPath matches where a request could not be told from one whose proxy has stripped the path.
	ownPath = regexp.MustCompile(`^/(inbox|oauth|v1|slack|mattermost|webhooks|healthz|readyz)(/|$)|/mcp/*$`)
)

func (d *decoder) checkAddresses(c *Config) {
	public, listen := keyPath{"public_url"}, keyPath{"listen"}
	if c.PublicURL != "" {
		switch u, err := endpoint.ParseSecureURL(c.PublicURL); {
		case err != nil:
			d.fail(public, "%w", err)
		case !plainPath.MatchString(u.EscapedPath()):
			d.fail(public, "has a path that is not plain words; use letters, digits, - and _ between single slashes")
		case ownPath.MatchString(u.Path):
			d.fail(public, "has a path that is one of the gateway's own; give the address that comes before /mcp and /inbox")
		default:
			c.PublicURL = u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimRight(u.Path, "/")
		}
	}
	switch host, port, err := net.SplitHostPort(c.Listen); {
	case err != nil || !endpoint.IsPort(port):
		d.fail(listen, "is not a host and port; write it as 127.0.0.1:8080")
	case !endpoint.IsLoopback(host) && c.TLS == nil && d.sound(public) && !strings.HasPrefix(c.PublicURL, "https://"):
		d.fail(listen, "would take tokens over plain HTTP beyond loopback; set tls, or set public_url to the https address of your proxy")
	}
	if c.NATS != nil && !isNATSURL(c.NATS.URL) {
		d.fail(keyPath{"nats", "url"}, "is not a NATS URL; write nats://host:4222 or tls://host:4222, with any password percent-encoded")
	}
	if c.NATS != nil && c.NATS.NKey != "" && c.NATS.Credentials != "" {
		d.fail(keyPath{"nats", "nkey"}, "cannot be used with credentials; keep one of the two")
	}
}

// isNATSURL reports whether text is a comma-separated list of servers. The
// client's own error would quote the password.
func isNATSURL(text string) bool {
	for server := range strings.SplitSeq(text, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			return false
		}
	}
	return true
}
