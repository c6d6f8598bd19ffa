package personal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
)

// Only these need no quoting in sudo's rules.
var (
	plainName = regexp.MustCompile(`^[a-z_][\w.-]*$`)
	plainPath = regexp.MustCompile(`^[\w./@+-]+$`)
)

// sudoRules lets the person start and stop the gateway, and the gateway start the person's servers with the variables that it gives them.
const sudoRules = `# Written by nodgate init --personal --as-user.
%[1]s ALL=(%[2]s) NOPASSWD: %[3]s up --home %[4]s, %[3]s down --home %[4]s
%[2]s ALL=(%[1]s) NOPASSWD: ALL
Defaults:%[2]s !env_reset, !env_delete, !env_check, !secure_path, !log_allowed
`

type account struct {
	name     string
	uid, gid int
}

func accountOf(u *user.User, err error) (account, error) {
	if err != nil {
		return account{}, err
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	return account{u.Username, uid, gid}, errors.Join(uidErr, gidErr)
}

func (a account) runs(cmd *exec.Cmd) error {
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}} //nolint:gosec // The system gave them.
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, said)
	}
	return nil
}

func (h Home) rulesFile() string { return "/etc/sudoers.d/nodgate-" + filepath.Base(h.separateDir()) }

// HandTo makes the gateway that of a user of the system, who is made if need be. Naming the person takes it back. It needs root.
func (h Home) HandTo(ctx context.Context, name string) error {
	info, err := os.Stat(string(h))
	switch {
	case os.Geteuid() != 0:
		return errors.New("--as-user changes the system's users; run it with sudo")
	case err != nil || !h.Exists() || !h.Locked():
		return fmt.Errorf("%s has no gateway with a passphrase; first run nodgate init --personal as yourself", h)
	}
	person, err := accountOf(user.LookupId(fmt.Sprint(info.Sys().(*syscall.Stat_t).Uid)))
	if err != nil {
		return err
	}
	if person.uid == 0 || name == "root" {
		return errors.New("root can change any user's files, so neither the person nor the gateway can be root")
	} else if !plainName.MatchString(name) || !plainName.MatchString(person.name) || !plainPath.MatchString(string(h)) {
		return errors.New("sudo's rules take only plain names and paths; use letters, digits, - and _")
	}
	if was := h.Separation(); was != nil {
		if err := h.takeBack(ctx, person); err != nil {
			return err
		}
	}
	if name == person.name {
		return nil
	}
	if _, err := os.Stat(sudo); err != nil {
		return fmt.Errorf("the gateway is started through sudo: %w", err)
	}
	if _, err := user.Lookup(name); err != nil {
		useradd := exec.CommandContext(ctx, "/usr/sbin/useradd", "--system", "--user-group", "--no-create-home", "--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin", name) //nolint:gosec // It is a plain name.
		if err := (account{}).runs(useradd); err != nil {
			return err
		}
	}
	owner, err := accountOf(user.Lookup(name))
	if err != nil {
		return err
	}
	return h.handOver(ctx, person, owner)
}

// still stops the gateway as its owner, and keeps it from starting until release is called.
func (h Home) still(ctx context.Context, owner account, program string) (release func(), err error) {
	if err := owner.runs(exec.CommandContext(ctx, program, "down", "--home", string(h))); err != nil { //nolint:gosec // This very program.
		return nil, err
	}
	// Root makes no file where the owner could have put a link.
	lock := flock.New(h.Path(startingLock), flock.SetFlag(os.O_RDONLY|syscall.O_NOFOLLOW))
	if _, err := lock.TryLockContext(ctx, lookEvery); err != nil {
		return nil, err
	}
	if release = func() { _ = lock.Close() }; h.running().PID != 0 {
		release()
		return nil, errors.New("an agent has started the gateway again; quit your agents, and try again")
	}
	return release, nil
}

func (h Home) handOver(ctx context.Context, person, owner account) error {
	dir, copied := h.separateDir(), filepath.Join(h.separateDir(), programFile)
	gateway := filepath.Join(dir, gatewayDir)
	program, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	users, err := json.Marshal(Separation{User: owner.name, UID: owner.uid, Person: person.name})
	if err != nil {
		return err
	}
	// Without the separation's file, whatever is there is left from an attempt that failed.
	defer syscall.Umask(syscall.Umask(0o022))
	//nolint:gosec // The person runs the program, and reads the gateway's address.
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755), os.Mkdir(gateway, 0o711), os.WriteFile(copied, program, 0o755)); err != nil {
		return err
	}
	release, err := h.still(ctx, person, copied)
	if err != nil {
		return err
	}
	defer release()
	moved, err := copyGateway(string(h), gateway, owner)
	if err != nil {
		return err
	}
	draft := filepath.Join(dir, "sudoers")
	if err := os.WriteFile(draft, fmt.Appendf(nil, sudoRules, person.name, owner.name, copied, h), 0o400); err != nil {
		return err
	}
	// A rule that sudo cannot read could lock everybody out of it.
	if err := (account{}).runs(exec.CommandContext(ctx, "/usr/sbin/visudo", "-cf", draft)); err != nil { //nolint:gosec // The path is ours.
		return err
	}
	if err := (account{}).runs(exec.CommandContext(ctx, "/usr/bin/install", "-m", "0440", draft, h.rulesFile())); err != nil { //nolint:gosec // As above.
		return err
	}
	// This is the commit point. Until here the person's copy is the gateway, and whole.
	if err := errors.Join(os.Chown(gateway, owner.uid, owner.gid), os.WriteFile(filepath.Join(dir, separationFile), users, 0o644)); err != nil { //nolint:gosec // Both users read it.
		return err
	}
	return removeFrom(string(h), moved)
}

func (h Home) takeBack(ctx context.Context, person account) error {
	dir := h.separateDir()
	owner, err := accountOf(user.Lookup(h.Separation().User))
	if err != nil {
		return err
	}
	release, err := h.still(ctx, owner, filepath.Join(dir, programFile))
	if err != nil {
		return err
	}
	defer release()
	if _, err := copyGateway(filepath.Join(dir, gatewayDir), string(h), person); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, separationFile)); err != nil {
		return err
	}
	return errors.Join(os.Remove(h.rulesFile()), os.RemoveAll(dir))
}

func removeFrom(dir string, names []string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range names {
		err = errors.Join(err, root.RemoveAll(name))
	}
	return err
}

// copyGateway copies the gateway's files to disk, and returns the names at the top. No link leads it out of either directory.
func copyGateway(from, to string, owner account) (names []string, err error) {
	source, err := os.OpenRoot(from)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	target, err := os.OpenRoot(to)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	err = fs.WalkDir(source.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == "." || entry.Type() == fs.ModeSocket:
			return err
		case slices.Contains(personsFiles, path) && entry.IsDir():
			return fs.SkipDir
		case slices.Contains(personsFiles, path):
			return nil
		case path == entry.Name():
			// The target's is a leftover, which must not mix with the source's.
			if err := target.RemoveAll(path); err != nil {
				return err
			}
			names = append(names, path)
		}
		if entry.IsDir() {
			return errors.Join(target.Mkdir(path, 0o700), target.Lchown(path, owner.uid, owner.gid))
		} else if !entry.Type().IsRegular() {
			return fmt.Errorf("%s is a link or a device; put the file itself there", filepath.Join(from, path))
		}
		return copyFile(source, target, path, owner)
	})
	syscall.Sync()
	return names, err
}

func copyFile(source, target *os.Root, path string, owner account) error {
	in, err := source.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := target.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chown(owner.uid, owner.gid), out.Close())
}
