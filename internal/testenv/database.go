package testenv

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Database is a private SQL server.
type Database struct {
	*Process
	Addr string
}

// StartPostgres starts a server with the user "test", who needs no password, and the database "postgres".
func StartPostgres(t testing.TB) *Database {
	t.Helper()
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	initdb := Program(t, append([]string{"initdb"}, debian...)...)
	dir, owner := dataDir(t)
	setUp := Command(t, initdb, "-D", dir, "-U", "test", "-A", "trust", "--no-sync", "--no-locale")
	setUp.User = owner
	Equal(t, "initdb's exit code", setUp.Start().Wait(), 0)
	addr := FreeAddr(t)
	server := Command(t, filepath.Join(filepath.Dir(initdb), "postgres"), "-D", dir, "-h", "127.0.0.1", "-p", Port(addr), "-k", "", "-F")
	server.User = owner
	server.Start()
	// Killing it would leave its shared memory behind.
	t.Cleanup(func() {
		server.Signal(syscall.SIGINT)
		server.Wait()
	})
	Eventually(t, "PostgreSQL is up", func() bool { return strings.Contains(server.String(), "ready to accept connections") })
	return &Database{server, addr}
}

// StartMariaDB starts a server with the user "test", who needs no password and may do anything, and the database "test".
func StartMariaDB(t testing.TB) *Database {
	t.Helper()
	install, mariadbd := Program(t, "mariadb-install-db"), Program(t, "mariadbd", "/usr/sbin/mariadbd")
	dir, owner := dataDir(t)
	small := []string{"--no-defaults", "--datadir=" + dir, "--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M", "--debug-no-sync", "--skip-name-resolve"}
	setUp := Command(t, append(append([]string{install}, small...), "--skip-test-db")...)
	setUp.User = owner
	Equal(t, "mariadb-install-db's exit code", setUp.Start().Wait(), 0)
	addr, script := FreeAddr(t), filepath.Join(dir, "init.sql")
	Must(t, os.WriteFile(script, []byte("CREATE DATABASE test;\nCREATE USER test;\nGRANT ALL ON *.* TO test WITH GRANT OPTION;\n"), 0o644))
	server := Command(t, append(append([]string{mariadbd}, small...),
		"--bind-address=127.0.0.1", "--port="+Port(addr), "--socket="+filepath.Join(dir, "socket"), "--init-file="+script)...)
	server.User = owner
	server.Start()
	Eventually(t, "MariaDB is up", func() bool { return strings.Contains(server.String(), "ready for connections") })
	return &Database{server, addr}
}

// dataDir returns a directory and the user to run a server as, since they refuse to run as root.
func dataDir(t testing.TB) (dir string, owner *syscall.Credential) {
	// Not t.TempDir, whose parent another user could not enter.
	dir, err := os.MkdirTemp("", "database-")
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	if os.Geteuid() != 0 {
		return dir, nil
	}
	nobody, err := user.Lookup("nobody")
	Must(t, err)
	uid, _ := strconv.Atoi(nobody.Uid)
	Must(t, os.Chown(dir, uid, uid))
	return dir, &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
}

// Freeze stops the server and its children until thaw is called, or the test ends. Its connections stay open.
func (d *Database) Freeze(t testing.TB) (thaw func()) {
	t.Helper()
	pgrep, ps := Program(t, "pgrep"), Program(t, "ps")
	d.Signal(syscall.SIGSTOP)
	children, _ := exec.Command(pgrep, "-P", strconv.Itoa(d.PID())).Output() // it fails if there are none
	pids := append(strings.Fields(string(children)), strconv.Itoa(d.PID()))
	signalAll := func(signal syscall.Signal) {
		for _, text := range pids {
			pid, _ := strconv.Atoi(text)
			_ = syscall.Kill(pid, signal) // a child may have just exited
		}
	}
	signalAll(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { signalAll(syscall.SIGCONT) })
	t.Cleanup(thaw)
	Eventually(t, "the server has stopped", func() bool {
		states, err := exec.Command(ps, "-o", "state=", "-p", strings.Join(pids, ",")).Output()
		return err == nil && strings.Trim(string(states), "TZ \n") == ""
	})
	return thaw
}
