package intent

// An Account is the caller's own at a backend, under which a call runs.
type Account struct {
	Backend string `json:"backend"`
	// ID changes if the caller connects another account.
	ID string `json:"id"`
	// Name is what the backend calls the account, if it says.
	Name string `json:"name,omitempty"`
}

// String is how approvers are told of it. It holds text from the backend.
func (a Account) String() string {
	if a.Name == "" {
		return "the caller's own account at " + a.Backend
	}
	return a.Name + " at " + a.Backend
}
