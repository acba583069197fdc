// Package tenant keeps the files of prepared claims on a node.
package tenant

import (
	"fmt"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// FormatVersion is the version of the records and limits files.
const FormatVersion = 1

// Claim is the record of a prepared claim.
type Claim struct {
	Version   int     `json:"version"`
	UID       string  `json:"uid"`
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Shares    []Share `json:"shares"`
}

// Share is what one result of a claim holds of one GPU.
type Share struct {
	// ID names the share's folder and its CDI device.
	ID string `json:"id"`
	// GPU is the UUID: the indexes may change at a reboot.
	GPU string `json:"gpu"`
	// The amounts are zero for admin access.
	MemoryMi int64 `json:"memoryMi"`
	Cores    int64 `json:"cores"`
	Slots    int64 `json:"slots"`
	// Limited says whether the limiter is injected.
	Limited    bool   `json:"limited"`
	CorePolicy string `json:"corePolicy"`
	Priority   int64  `json:"priority"`
}

// Amount is what the share books.
func (s Share) Amount() gpu.Share {
	return gpu.Share{MemoryMi: s.MemoryMi, Cores: s.Cores, Slots: s.Slots}
}

func (s Share) limits() []byte {
	return fmt.Appendf(nil, "version=%d\ngpu=%s\nmemory=%d\ncores=%d\ncorePolicy=%s\npriority=%d\n",
		FormatVersion, s.GPU, s.MemoryMi*gpu.Mi, s.Cores, s.CorePolicy, s.Priority)
}

// listedAs names the share's state file for its neighbours. They take its
// figures from the name, which the tenant can't change.
func (s Share) listedAs() string { return fmt.Sprintf("%d.%d.%s", s.Cores, s.Priority, s.ID) }
