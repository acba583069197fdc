# Pods as they are written for Aliyun gpushare.
apiVersion: v1
kind: Pod
metadata: {name: players}
spec:
  containers:
  - name: small
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      limits:
        aliyun.com/gpu-mem: 3
  - name: large
    image: cuda-workload:demo
    args: [info, fill, work]
    resources:
      limits:
        aliyun.com/gpu-mem: 5
---
apiVersion: v1
kind: Pod
metadata: {name: variables}
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: cuda-workload:demo
    command: [/usr/bin/env]
    env:
    - {name: MEMORY_FRACTION, value: $(ALIYUN_COM_GPU_MEM_CONTAINER)/$(ALIYUN_COM_GPU_MEM_DEV)}
    resources:
      limits:
        aliyun.com/gpu-mem: 2
