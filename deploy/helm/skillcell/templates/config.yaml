{{- $name := include "skillcell.name" . }}
{{- $routes := deepCopy .Values.routes }}
{{- range $component, $own := .Values.dedicated }}
{{- $route := dict "weight" 100 "endpoint" (printf "http://%s-%s:3001" $name $component) }}
{{- $routes = mergeOverwrite (dict $own.skill (dict (toString $own.version) $route)) $routes }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "skillcell.labels" . | nindent 4 }}
data:
  routes.yaml: {{ dict "version" 1 "skills" $routes | toYaml | quote }}
  limits.yaml: {{ toYaml .Values.limits | quote }}
  {{- range $publisher, $key := .Values.trustedKeys }}
  {{ $publisher }}.pem: {{ quote $key }}
  {{- end }}
{{- if not .Values.secrets.gateway }}
{{- $kept := dig "data" dict (lookup "v1" "Secret" .Release.Namespace $name) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "skillcell.labels" . | nindent 4 }}
data:
  {{- range list "SKILLCELL_TOKEN" "SKILLCELL_PEER_TOKEN" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
{{- end }}
