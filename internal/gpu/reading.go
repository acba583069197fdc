package gpu

// Reading is the state of a device at one moment. The faults are those of its card.
type Reading struct {
	// Lost says that the driver can't reach the card. The rest is then zero but for Xids.
	Lost bool
	// Xids has the errors that the card reported since the last reading.
	Xids []int
	// UncorrectedErrors counts double-bit ECC errors since the card's last reset.
	UncorrectedErrors uint64
	// NeedsReset is the driver's own verdict.
	NeedsReset bool

	// The Has fields say which figures the driver gave.
	HasMemory, HasCores, HasProcesses, HasProcessCores bool
	Used                                               Usage
	Processes                                          []Process
}

// Usage is what is really used of a device.
type Usage struct {
	MemoryBytes int64
	// Cores is a percent of the time.
	Cores int64
}

// Plus adds two usages.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.MemoryBytes + other.MemoryBytes, u.Cores + other.Cores}
}

// Process is one that has a device open.
type Process struct {
	// PID is the host's.
	PID  int
	Used Usage
}

// Taint keeps new claims off a device.
type Taint struct{ Key, Value string }
