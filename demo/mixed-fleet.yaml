# Fourteen GPUs of three generations, for the labs on fallbacks, queues, gangs and preemption.
apiVersion: kerf.dev/v1alpha1
kind: Fleet
nodes:
- name: ampere
  cpu: "128"
  memory: 1Ti
  gpus: {product: NVIDIA A100-SXM4-80GB, count: 8, memory: 80Gi}
- name: volta
  cpu: "48"
  memory: 384Gi
  gpus: {product: Tesla V100-SXM2-32GB, count: 4, memory: 32Gi}
- name: turing
  cpu: "32"
  memory: 128Gi
  gpus: {product: Tesla T4, count: 2, memory: 16Gi}
