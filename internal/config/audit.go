package config

import (
	"github.com/nodgate/nodgate/internal/endpoint"
)

func (d *decoder) checkCheckpoints(c *endpoint.Checkpoints) {
	at := keyPath{"checkpoints"}
	switch {
	case c == nil:
	case c.File == "" && c.URL == "":
		d.fail(at, "names no destination; set file, url or both")
	case c.URL != "":
		if _, err := endpoint.ParseSecureURL(c.URL); err != nil {
			d.fail(at.to("url"), "%v", err)
		}
	}
}
