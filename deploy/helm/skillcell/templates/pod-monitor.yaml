{{- with .Values.podMonitor.tokenSecret }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "skillcell.name" $ }}
  labels: {{- merge (include "skillcell.labels" $ | fromYaml) $.Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  # The alerts look for the job `skillcell`.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "skillcell.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      authorization: {credentials: {name: {{ quote . }}, key: token}}
{{- end }}
