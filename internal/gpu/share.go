package gpu

import "fmt"

// AllCores is the whole of a GPU's compute time.
const AllCores = 100

// Share is an amount of one GPU: what it has, what is booked on it, or what
// one tenant takes.
type Share struct {
	MemoryMi int64
	Cores    int64
	Slots    int64
}

// Plus adds two amounts.
func (s Share) Plus(other Share) Share {
	return Share{s.MemoryMi + other.MemoryMi, s.Cores + other.Cores, s.Slots + other.Slots}
}

// Minus subtracts an amount.
func (s Share) Minus(other Share) Share {
	return Share{s.MemoryMi - other.MemoryMi, s.Cores - other.Cores, s.Slots - other.Slots}
}

// Within reports whether no part of s is above limit.
func (s Share) Within(limit Share) bool {
	return s.MemoryMi <= limit.MemoryMi && s.Cores <= limit.Cores && s.Slots <= limit.Slots
}

// Owns reports whether a tenant with this share has nothing to be held to on a
// GPU of that capacity.
func (s Share) Owns(capacity Share) bool {
	return s.MemoryMi >= capacity.MemoryMi && (s.Cores == 0 || s.Cores >= capacity.Cores)
}

func (s Share) String() string {
	if s.Cores == 0 {
		return FormatMi(s.MemoryMi)
	}
	return fmt.Sprintf("%s and %d cores", FormatMi(s.MemoryMi), s.Cores)
}

// FormatMi writes an amount of memory as Kubernetes would.
func FormatMi(mi int64) string {
	if mi > 0 && mi%1024 == 0 {
		return fmt.Sprintf("%dGi", mi/1024)
	}
	return fmt.Sprintf("%dMi", mi)
}
