package cli

type hookCmd struct{}
