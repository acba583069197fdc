# Workloads as they are written for Volcano's vGPU.
apiVersion: v1
kind: Pod
metadata: {name: two-containers}
spec:
  schedulerName: volcano
  containers:
  - name: first
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      limits:
        volcano.sh/vgpu-number: 2
        volcano.sh/vgpu-memory: 3000
        volcano.sh/vgpu-cores: 50
  - name: second
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      limits:
        volcano.sh/vgpu-number: 1
        volcano.sh/vgpu-memory-percentage: 25
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    metadata:
      labels: {app: once}
    spec:
      schedulerName: volcano
      restartPolicy: Never
      containers:
      - name: main
        image: cuda-workload:demo
        args: [info, fill]
        resources:
          limits:
            volcano.sh/vgpu-number: 1
            volcano.sh/vgpu-memory: 1024
