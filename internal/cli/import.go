package cli

type importCmd struct{}
