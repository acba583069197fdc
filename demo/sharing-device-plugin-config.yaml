# A ConfigMap as the NVIDIA device plugin's users have it. Give it to Kerf with
#   --set sharing.devicePluginConfig.name=device-plugin-config
#   --set sharing.devicePluginConfig.namespace=NAMESPACE
#   --set sharing.devicePluginConfig.key=time-sliced
# and move a node to MPS with
#   kubectl label node NODE nvidia.com/device-plugin.config=mps
apiVersion: v1
kind: ConfigMap
metadata: {name: device-plugin-config}
data:
  time-sliced: |-
    version: v1
    flags:
      migStrategy: none
    sharing:
      timeSlicing:
        renameByDefault: false
        failRequestsGreaterThanOne: false
        resources:
        - name: nvidia.com/gpu
          replicas: 10
  mps: |-
    version: v1
    sharing:
      mps:
        renameByDefault: true
        resources:
        - name: nvidia.com/gpu
          replicas: 10
