# The machines of the sharing labs. `kubectl kerf simulate` takes the modes from
# here; a cluster takes them from the chart's values.
apiVersion: kerf.dev/v1alpha1
kind: Fleet
nodes:
- name: laptop
  labels: {nvidia.com/gpu.family: ampere, nvidia.com/gpu.count: "1"}
  gpus: {product: NVIDIA GeForce RTX 3050 Laptop GPU, count: 1, memory: 4096Mi}
  sharing:
  - {mode: TimeSlicing, replicas: 10}
- name: server
  gpus:
    product: NVIDIA A100-SXM4-40GB
    count: 4
    memory: 40960Mi
    mig:
    - {indexes: [0], profiles: [3g.20gb, 1g.5gb]}
  sharing:
  - {indexes: [1], mode: Exclusive}
  - {indexes: [2], slots: 2, bookableMemoryPercent: 150}
  - {products: [A100], mode: MPS, replicas: 4}
