# Pods as they are written for HAMi.
apiVersion: v1
kind: Pod
metadata: {name: tiny}
spec:
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      limits:
        nvidia.com/gpu: 1
        nvidia.com/gpumem: 10
        nvidia.com/gpucores: 30
---
apiVersion: v1
kind: Pod
metadata:
  name: thirty-percent
  annotations:
    nvidia.com/use-gputype: "a100,H100"
    hami.io/gpu-scheduler-policy: spread
spec:
  schedulerName: hami-scheduler
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      limits:
        nvidia.com/gpu: 1
        nvidia.com/gpumem-percentage: 30
---
apiVersion: v1
kind: Pod
metadata:
  name: two-near
  annotations: {nvidia.com/numa-bind: "true"}
spec:
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      limits:
        nvidia.com/gpu: 2
        nvidia.com/gpumem: 4Gi
---
# The init container uses the server's memory before it, so the pod is charged
# 31000 MiB and not 51000.
apiVersion: v1
kind: Pod
metadata: {name: staged}
spec:
  initContainers:
  - name: sidecar
    image: cuda-workload:demo
    args: [info, fill, work]
    restartPolicy: Always
    resources: {limits: {nvidia.com/gpumem: 1000}}
  - name: prepare
    image: cuda-workload:demo
    args: [info, fill]
    resources: {limits: {nvidia.com/gpumem: 30000}}
  containers:
  - name: server
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {limits: {nvidia.com/gpumem: 20000, nvidia.com/gpucores: 20}}
