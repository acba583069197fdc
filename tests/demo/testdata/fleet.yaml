# The first node has what a kubelet can't give itself, and what keeps Kerf's own pods off.
apiVersion: kerf.dev/v1alpha1
kind: Fleet
nodes:
- name: first
  labels: {node-role.kubernetes.io/gpu: ""}
  taints: [{key: dedicated, value: gpu, effect: NoSchedule}]
  gpus: {product: Tesla T4, count: 2, memory: 16Gi}
  sharing:
  - {indexes: [1], slots: 2}
- name: other
  replicas: 2
  gpus: {product: Tesla T4, count: 1, memory: 16Gi}
- name: plain
