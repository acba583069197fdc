# The demo's machine: eight A100s, bridged in pairs, on two NUMA nodes.
apiVersion: kerf.dev/v1alpha1
kind: Fleet
nodes:
- name: a100
  cpu: "96"
  memory: 1Ti
  gpus: {product: NVIDIA A100-PCIE-40GB, count: 8, memory: 40960Mi}
  topology: |2
          GPU0  GPU1  GPU2  GPU3  GPU4  GPU5  GPU6  GPU7  CPU Affinity  NUMA Affinity
    GPU0   X    NV12  PHB   PHB   SYS   SYS   SYS   SYS   0-47    0
    GPU1  NV12   X    PHB   PHB   SYS   SYS   SYS   SYS   0-47    0
    GPU2  PHB   PHB    X    NV12  SYS   SYS   SYS   SYS   0-47    0
    GPU3  PHB   PHB   NV12   X    SYS   SYS   SYS   SYS   0-47    0
    GPU4  SYS   SYS   SYS   SYS    X    NV12  PHB   PHB   48-95   1
    GPU5  SYS   SYS   SYS   SYS   NV12   X    PHB   PHB   48-95   1
    GPU6  SYS   SYS   SYS   SYS   PHB   PHB    X    NV12  48-95   1
    GPU7  SYS   SYS   SYS   SYS   PHB   PHB   NV12   X    48-95   1
