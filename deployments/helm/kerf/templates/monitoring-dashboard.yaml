{{- $dashboard := (.Values.monitoring).dashboard | default dict }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kerf-dashboard
  namespace: {{ .Release.Namespace }}
  {{- include "kerf.labels" . | nindent 2 }}
    {{- $dashboard.labels | default (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  kerf.json: {{ .Files.Get "monitoring/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
