//go:build unix

package personal

import "syscall"

// detached leaves the client's session, so that neither its Ctrl-C nor its end reaches the gateway.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func terminate(pid int) error { return syscall.Kill(pid, syscall.SIGTERM) }
