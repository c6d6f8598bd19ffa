package config

import (
	"time"
)

// Inbox is the approver service's web pages.
type Inbox struct {
	Enabled bool `yaml:"enabled" default:"true"`
	// SessionFor shortens a session whose token would last longer.
	SessionFor time.Duration `yaml:"session_for" default:"12h" max:"720h"`
	// LinkFor is how long a linked chat account keeps the roles that its owner signed in with.
	LinkFor time.Duration `yaml:"link_for" default:"168h" max:"2160h"`
}
