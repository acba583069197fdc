apiVersion: v1
kind: Namespace
metadata:
  name: kerf-system
  labels:
    # kerf-node mounts the host's driver and the kubelet's folders.
    pod-security.kubernetes.io/enforce: privileged
