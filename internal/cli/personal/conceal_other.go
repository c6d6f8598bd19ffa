//go:build !linux

package personal

func conceal() {}
