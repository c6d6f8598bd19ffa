package cli

type accountsCmd struct{}
