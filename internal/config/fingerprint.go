package config

import (
	"crypto/sha256"
	"fmt"
	"reflect"
)

// Fingerprint changes with any setting, whether a reload or a restart applies it, and not with comments or layout.
func (c *Config) Fingerprint() string {
	// fmt sorts the keys of maps.
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", asWritten(reflect.ValueOf(*c))))
	return fmt.Sprintf("%x", sum[:8])
}
