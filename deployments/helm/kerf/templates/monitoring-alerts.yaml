{{- $alerts := (.Values.monitoring).alerts | default dict }}
{{- if $alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kerf
  namespace: {{ .Release.Namespace }}
  {{- include "kerf.labels" . | nindent 2 }}
    {{- with $alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- .Files.Get "monitoring/node-alerts.yaml" | trim | nindent 4 }}
    {{- if .Values.controller.enabled }}
    {{- .Files.Get "monitoring/controller-alerts.yaml" | trim | nindent 4 }}
    {{- end }}
{{- end }}
