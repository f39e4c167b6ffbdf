{{- define "skillcell.name" -}}
{{- ternary .Release.Name (printf "%s-skillcell" .Release.Name) (contains "skillcell" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "skillcell.selector" -}}
app.kubernetes.io/name: skillcell
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "skillcell.labels" -}}
{{ include "skillcell.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The gateway and each dedicated skill, by component, with the settings that they inherit. */}}
{{- define "skillcell.workloads" -}}
{{- $name := include "skillcell.name" . }}
{{- $shared := pick .Values "replicas" "resources" "autoscaling" "nodeSelector" "tolerations" "storage" }}
{{- if and (or .Values.autoscaling.enabled (gt (int .Values.replicas) 1)) (not .Values.redis.secret) }}
{{- fail "set redis.secret: without Redis each replica would have its own limits, jobs and idempotency keys" }}
{{- end }}
{{- $all := dict "gateway" (merge (dict "name" $name "skills" .Values.skills) $shared) }}
{{- range $component, $own := .Values.dedicated }}
{{- if eq $component "gateway" }}{{ fail "dedicated.gateway: that name is taken" }}{{ end }}
{{- $skill := required (printf "set dedicated.%s.skill" $component) $own.skill }}
{{- $version := required (printf "set dedicated.%s.version" $component) $own.version }}
{{- $derived := dict "name" (printf "%s-%s" $name $component) "skills" (list (printf "%s@%v" $skill $version)) }}
{{- $_ := set $all $component (mergeOverwrite (deepCopy $shared) $own $derived) }}
{{- end }}
{{- toYaml $all }}
{{- end }}

{{- define "skillcell.container" -}}
image: {{ printf "%s:%s" (required "set image.repository" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: state, mountPath: /var/lib/skillcell}
  - {name: tmp, mountPath: /tmp}
  - {name: config, mountPath: /run/skillcell/config, readOnly: true}
  {{- range $kind := list "tokens" "skills" }}
  {{- if get $.Values.secrets $kind }}
  - {name: {{ $kind }}, mountPath: /run/skillcell/{{ $kind }}, readOnly: true}
  {{- end }}
  {{- end }}
{{- with .Values.secrets.env }}
envFrom: [{secretRef: {name: {{ quote . }}}}]
{{- end }}
env:
  {{- /* A folder of its own, since the volume's root belongs to root. */}}
  - {name: SKILLCELL_HOME, value: /var/lib/skillcell/home}
  - {name: SKILLCELL_SECRETS_DIR, value: /run/skillcell/skills}
  {{- $defaults := dict "SKILLCELL_AUDIT_KEEP" "8" "SKILLCELL_REGISTRY" .Values.registry "SKILLCELL_FILES" .Values.files }}
  {{- range $name, $value := mergeOverwrite $defaults .Values.env }}
  {{- if toString $value }}
  - {name: {{ quote $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
  {{- end }}
  {{- end }}
{{- end }}
