package api

import (
	"time"
)

// An Account is how things stand between a person and a backend at which people connect their own.
type Account struct {
	Backend string        `json:"backend"`
	Status  AccountStatus `json:"status"`
	// Name is what the backend calls the account, if it says.
	Name        string    `json:"name,omitempty"`
	ConnectedAt time.Time `json:"connected_at,omitzero"`
	// URL is the page on which its person connects it.
	URL string `json:"url"`
}

// AccountStatus says whether calls can run under an account.
type AccountStatus string

// The statuses. A lapsed account has to be connected again.
const (
	Connected    AccountStatus = "connected"
	Lapsed       AccountStatus = "lapsed"
	NotConnected AccountStatus = "not_connected"
)

// AccountList answers GET /v1/accounts and DELETE /v1/accounts/{backend}.
type AccountList struct {
	Accounts []Account `json:"accounts"`
}

// AccountsPath is the inbox's page of accounts, below which each backend has its own.
const AccountsPath = "/inbox/backends"
