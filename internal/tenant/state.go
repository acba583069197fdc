package tenant

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"os"

	"golang.org/x/sys/unix"
)

// The state file's layout is that of limiter/state.h, for one GPU.
const (
	stateMagic      = "KERFST01"
	stateHeaderSize = 64
	stateSize       = stateHeaderSize + 65536
	stateMode       = 0o666
)

// stateHead is the start of a state file, up to and with the key of its GPU.
func stateHead(gpu string) []byte {
	key := fnv.New64a()
	key.Write([]byte(gpu))
	head := make([]byte, stateHeaderSize)
	copy(head, stateMagic)
	return binary.LittleEndian.AppendUint64(head, key.Sum64()|1)
}

// ensureState makes the file in which a share's processes count their memory.
// They may have it mapped, so one that exists is only lengthened, and only its
// head rewritten. The limiter itself clears slots that nobody owns.
func ensureState(path, gpu string) error {
	head := stateHead(gpu)
	if !isRegular(path) {
		// Written in full: a hole on a full disk would be a SIGBUS in the tenant.
		return ensureReplaced(path, append(head, make([]byte, stateSize-len(head))...), stateMode)
	}
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	return errors.Join(repairState(file, head), file.Close())
}

func repairState(file *os.File, head []byte) error {
	info, err := file.Stat()
	if err == nil && info.Mode() != stateMode {
		err = file.Chmod(stateMode)
	}
	if err == nil && info.Size() < stateSize {
		err = file.Truncate(stateSize)
	}
	if err != nil {
		return err
	}
	found := make([]byte, len(head))
	if _, err := file.ReadAt(found, 0); err == nil && bytes.Equal(found, head) {
		return nil
	}
	_, err = file.WriteAt(head, 0)
	return err
}

// stateLocked reports whether a living process uses a state file.
func stateLocked(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
