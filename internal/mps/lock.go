// Package mps runs a node's MPS control daemon, and tells whether it serves.
package mps

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// The variables by which the driver finds the daemon and limits a client.
const (
	EnvPipeFolder = "CUDA_MPS_PIPE_DIRECTORY"
	EnvThreads    = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
)

// Announce locks the pipe folder until the result is closed or the process
// ends. limiter/mps.c looks for the same lock.
func Announce(pipeFolder string) (*os.File, error) {
	folder, err := os.Open(pipeFolder)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// Serves reports whether a daemon takes clients in the pipe folder.
func Serves(pipeFolder string) bool {
	folder, err := os.Open(pipeFolder)
	if err != nil {
		return false
	}
	defer folder.Close()
	return errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}
