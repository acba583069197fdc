// Package checkout finds the source tree for tests, and builds what they run.
package checkout

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

var root = sync.OnceValue(func() string {
	folder, _ := os.Getwd()
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "limiter/hooks.def")); err == nil {
			break
		}
	}
	return folder
})

// Path returns a path in the source tree that holds the working directory.
func Path(elements ...string) string { return filepath.Join(root(), filepath.Join(elements...)) }

// SkipNothing is the variable by which CI turns every skipped test into a failure.
const SkipNothing = "KERF_SKIP_NOTHING"

// Foreign returns a file that `make foreign` provides, or skips the test.
func Foreign(t interface {
	Skip(...any)
	Fatal(...any)
}, name string) string {
	path := Path("bin/foreign", name)
	if _, err := os.Stat(path); err != nil && os.Getenv(SkipNothing) != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs `make foreign`")
	}
	return path
}

var made sync.Map

// Make brings a target up to date, once for each process. Test programs run
// side by side, so they take turns.
func Make(target string) error {
	build, _ := made.LoadOrStore(target, sync.OnceValue(func() error {
		lock, err := os.Open(Path("Makefile"))
		if err != nil {
			return fmt.Errorf("run this inside the Kerf source tree: %w", err)
		}
		defer lock.Close()
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
			return err
		}
		if output, err := exec.Command("make", "-s", "-C", root(), target).CombinedOutput(); err != nil {
			return fmt.Errorf("make %s: %w\n%s", target, err, output)
		}
		return nil
	}))
	return build.(func() error)()
}
