package cli

type testCmd struct{}
