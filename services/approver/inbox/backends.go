package inbox

// Backends connects people's accounts at backends.
type Backends struct{}

func (b *inbox) backendRoutes() map[string]handler { return nil }
