package v1alpha1

// The events on a node whose containers may not be held as they should be.
const (
	ReasonMemoryCapFailed = "GPUMemoryCapFailed"
	ReasonMemoryCapLate   = "GPUMemoryCapLate"
	ReasonRelabelFailed   = "SELinuxRelabelFailed"
)
