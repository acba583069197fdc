{{- $monitor := (.Values.monitoring).serviceMonitor | default dict }}
{{- if $monitor.enabled }}
{{- range $component := ternary (list "node" "controller") (list "node") .Values.controller.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: kerf-{{ $component }}-metrics
  namespace: {{ $.Release.Namespace }}
  {{- include "kerf.labels" $ | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A pod that is not ready must show as down, and not vanish.
  publishNotReadyAddresses: true
  selector:
    {{- include "kerf.selector" $component | nindent 4 }}
  ports:
    - {name: metrics, port: 8081, targetPort: probes}
---
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kerf
  namespace: {{ .Release.Namespace }}
  {{- include "kerf.labels" . | nindent 2 }}
    {{- with $monitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "kerf.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitor.interval | default "30s" }}
      # The labels namespace and pod name the tenant, and not kerf-node.
      honorLabels: true
{{- end }}
