// Package v1alpha1 holds Kerf's API types and every name that users see.
package v1alpha1

// APIVersion is the apiVersion of GPUConfig and Fleet.
const APIVersion = "kerf.dev/v1alpha1"

// DriverName names the DRA driver and its built-in DeviceClass.
const DriverName = "gpu.kerf.dev"

// SchedulingGate holds a pod until the controller has allocated its claims.
const SchedulingGate = "kerf.dev/allocation"

// The capacities of a GPU.
const (
	CapacityMemory = "memory"
	CapacityCores  = "cores"
	CapacitySlots  = "slots"
)

// DefaultSlots is the number of tenants that a GPU takes unless configured.
const DefaultSlots = 10

// The attributes that every GPU has.
const (
	AttributeUUID                  = "uuid"
	AttributeIndex                 = "index"
	AttributeProductName           = "productName"
	AttributeArchitecture          = "architecture"
	AttributeCUDAComputeCapability = "cudaComputeCapability"
	AttributeDriverVersion         = "driverVersion"
	AttributeCUDADriverVersion     = "cudaDriverVersion"
	AttributeSharingMode           = "sharingMode"
	AttributeMultiprocessors       = "multiprocessors"
	AttributePCIeGeneration        = "pcieGeneration"
	AttributePCIeSwitch            = "pcieSwitch"
	AttributeNVLinkCount           = "nvlinkCount"
	AttributeNVLinkGroup           = "nvlinkGroup"
	AttributeCliqueID              = "cliqueID"
	AttributeLinks                 = "links"
)

// SharingModeLimiter is the sharingMode of a GPU whose tenants libkerf.so holds
// to their shares.
const SharingModeLimiter = "Limiter"

// The reasons of the events that the controller puts on pods.
const (
	ReasonAllocated    = "GPUsAllocated"
	ReasonWaiting      = "WaitingForGPUs"
	ReasonInvalidClaim = "InvalidGPUClaim"
	ReasonReleased     = "GPUsReleased"
)

// The variables that tell a container of its shares. Each is followed by "_"
// and the position of the GPU within its claim.
const (
	EnvMemoryLimit = "CUDA_DEVICE_MEMORY_LIMIT"
	EnvCoreLimit   = "CUDA_DEVICE_SM_LIMIT"
)
