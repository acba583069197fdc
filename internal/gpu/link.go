package gpu

import (
	"slices"
	"strconv"
	"strings"
)

// PCIeLevel says how far apart two GPUs are on PCIe. Higher is closer.
type PCIeLevel uint8

// The levels, named as nvidia-smi names them.
const (
	SYS PCIeLevel = iota
	NODE
	PHB
	PXB
	PIX
	SameBoard
)

// MaxNVLinks is the most NVLinks that a link's name can ask for.
const MaxNVLinks = 18

var levelNames = []string{"SYS", "NODE", "PHB", "PXB", "PIX"}

// Link is how two GPUs are connected. The zero value is the weakest.
type Link struct {
	PCIe    PCIeLevel
	NVLinks uint8
}

// ParseLink reads SYS, NODE, PHB, PXB, PIX, NVLink and NV1 to NV18.
func ParseLink(name string) (Link, bool) {
	if level := slices.Index(levelNames, name); level >= 0 {
		return Link{PCIe: PCIeLevel(level)}, true
	}
	if name == "NVLink" {
		return Link{NVLinks: 1}, true
	}
	digits, isNVLink := strings.CutPrefix(name, "NV")
	count, err := strconv.ParseUint(digits, 10, 8)
	if !isNVLink || err != nil || count < 1 || count > MaxNVLinks {
		return Link{}, false
	}
	return Link{NVLinks: uint8(count)}, true
}

func (l Link) String() string {
	if l.NVLinks > 0 {
		return "NV" + strconv.Itoa(int(l.NVLinks))
	}
	return levelNames[min(l.PCIe, PIX)]
}

// Score orders links: any NVLink beats any PCIe path.
func (l Link) Score() int { return 10*(int(l.PCIe)+1) + 100*int(l.NVLinks) }

// Links holds the link of each pair of GPUs, by their indexes.
type Links map[[2]int]Link

// Set records the link between two GPUs.
func (l Links) Set(a, b int, link Link) { l[[2]int{min(a, b), max(a, b)}] = link }

// Between returns the link between two GPUs, or the weakest if it is unknown.
func (l Links) Between(a, b int) Link { return l[[2]int{min(a, b), max(a, b)}] }

// Groups splits the GPUs into sets in which every pair is joined. For each GPU
// it returns the first member of its set.
func (m Machine) Groups(joined func(Link) bool) []GPU {
	var groups [][]GPU
	firsts := make([]GPU, len(m.GPUs))
	for i, card := range m.GPUs {
		apart := func(member GPU) bool { return !joined(m.Links.Between(member.Index, card.Index)) }
		found := slices.IndexFunc(groups, func(group []GPU) bool { return !slices.ContainsFunc(group, apart) })
		if found < 0 {
			found, groups = len(groups), append(groups, nil)
		}
		groups[found] = append(groups[found], card)
		firsts[i] = groups[found][0]
	}
	return firsts
}
