package cli

type uninstallCmd struct{}
