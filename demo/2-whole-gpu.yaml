# A claim with no capacity owns a whole GPU, and gets no limiter.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: whole}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
---
apiVersion: v1
kind: Pod
metadata: {name: whole}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: whole}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
