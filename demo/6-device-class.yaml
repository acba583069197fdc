# An administrator names a size once. The claim then needs only the class.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: a100-quarter}
spec:
  selectors:
  - cel:
      expression: device.driver == "gpu.kerf.dev" && device.attributes["gpu.kerf.dev"].productName.contains("A100")
  config:
  - opaque:
      driver: gpu.kerf.dev
      parameters: {apiVersion: kerf.dev/v1alpha1, kind: GPUConfig, memoryPercent: 25}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: quarter}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: a100-quarter
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  replicas: 3
  selector: {matchLabels: {app: inference}}
  template:
    metadata: {labels: {app: inference}}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: quarter}]
      containers:
      - name: main
        image: cuda-workload:demo
        args: [info, fill, work]
        resources: {claims: [{name: gpu}]}
