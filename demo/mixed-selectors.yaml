# On mixed-fleet.yaml: a pod that leaves two of the A100s, and a template for mixed-fallback.yaml.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: six-large}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          count: 6
          selectors:
          - cel: {expression: 'device.capacity["gpu.kerf.dev"].memory.compareTo(quantity("80Gi")) >= 0'}
          capacity: {requests: {memory: 80Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: best-pair}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        firstAvailable:
        - name: a100
          deviceClassName: gpu.kerf.dev
          count: 2
          selectors:
          - cel: {expression: 'device.attributes["gpu.kerf.dev"].productName.contains("A100")'}
        - name: v100
          deviceClassName: gpu.kerf.dev
          count: 2
          selectors:
          - cel: {expression: 'device.attributes["gpu.kerf.dev"].architecture == "Volta"'}
        - name: t4
          deviceClassName: gpu.kerf.dev
          count: 2
          selectors:
          - cel: {expression: 'device.attributes["gpu.kerf.dev"].cudaComputeCapability.compareTo(semver("7.5.0")) == 0'}
---
apiVersion: v1
kind: Pod
metadata: {name: six-large}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: six-large}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
