# Pods as they are written for the NVIDIA device plugin.
apiVersion: v1
kind: Pod
metadata: {name: one}
spec:
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      limits:
        nvidia.com/gpu: 1
---
apiVersion: v1
kind: Pod
metadata: {name: four}
spec:
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      requests:
        nvidia.com/gpu: 4
      limits:
        nvidia.com/gpu: 4
