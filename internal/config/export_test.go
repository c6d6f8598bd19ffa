package config

// The schema is derived from the keys exactly as the decoder sees them.
var (
	KeysOf    = keysOf
	IsSection = isSection
)

type Document = document
