package gpu

// Amount is what a request wants of each GPU. With neither MemoryMi nor
// MemoryPercent it wants all the memory.
type Amount struct {
	MemoryMi      int64
	MemoryPercent int64
	Cores         int64
	Slots         int64
}

// Offer is the terms on which a GPU is shared. Placement treats GPUs with equal
// offers alike, so it must stay comparable.
type Offer struct {
	// Total is what the GPU has, and so the most that one share can take.
	Total Share
	// Bookable is what its shares may add up to.
	Bookable Share
}

// ShareFor resolves an amount. The result is not within Total if the GPU can't
// serve it.
func (o Offer) ShareFor(a Amount) Share {
	share := Share{MemoryMi: o.Total.MemoryMi, Cores: a.Cores, Slots: a.Slots}
	if a.MemoryMi > 0 {
		share.MemoryMi = a.MemoryMi
	} else if a.MemoryPercent > 0 {
		share.MemoryMi = max(o.Total.MemoryMi*a.MemoryPercent/100, 1)
	}
	return share
}

// Admits reports whether a share can join those that are booked.
func (o Offer) Admits(share, booked Share) bool {
	return share.Within(o.Total) && share.Plus(booked).Within(o.Bookable) && o.KeepsCoreRules(share, booked)
}

// KeepsCoreRules gives `cores: 100` a GPU alone, and keeps shares without cores
// off a GPU whose cores are all booked.
func (o Offer) KeepsCoreRules(share, booked Share) bool {
	return booked.Cores < o.Bookable.Cores && (share.Cores < o.Bookable.Cores || booked == Share{})
}
