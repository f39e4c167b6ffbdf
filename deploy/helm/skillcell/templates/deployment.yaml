{{- $name := include "skillcell.name" . }}
{{- range $component, $own := include "skillcell.workloads" . | fromYaml }}
{{- $isGateway := eq $component "gateway" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $own.name }}
  labels: {{- include "skillcell.labels" $ | nindent 4 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
  selector:
    matchLabels: {{- include "skillcell.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ quote $component }}
  template:
    metadata:
      labels: {{- include "skillcell.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ quote $component }}
      {{- /* Keys are read only as a pod starts. */}}
      annotations: {{- merge (dict "checksum/keys" (toJson $.Values.trustedKeys | sha256sum)) $.Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service called skillcell would set variables that start as ours do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 20 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ $own.nodeSelector | default dict | toJson }}
      tolerations: {{ $own.tolerations | default list | toJson }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "skillcell.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ quote $component }}
      initContainers:
        {{- if $.Values.printAudit }}
        - name: audit
          restartPolicy: Always
          args: [audit, --follow, --json, --last=1000]
          resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 128Mi}}
          {{- include "skillcell.container" $ | nindent 10 }}
        {{- end }}
        {{- range $index, $publisher := keys $.Values.trustedKeys | sortAlpha }}
        - name: trust-{{ $index }}
          args: {{ list "trust" "add" (printf "/run/skillcell/config/%s.pem" $publisher) "--name" $publisher | toJson }}
          resources: {{ toJson $own.resources }}
          {{- include "skillcell.container" $ | nindent 10 }}
        {{- end }}
        {{- range $index, $skill := $own.skills }}
        - name: install-{{ $index }}
          args: {{ list "install" $skill (ternary "--yes" "" $.Values.approvePermissions) | compact | toJson }}
          resources: {{ toJson $own.resources }}
          {{- include "skillcell.container" $ | nindent 10 }}
        {{- end }}
      containers:
        - name: skillcell
          args:
            - serve
            - --listen=0.0.0.0:3001
            - --drain-timeout={{ $.Values.drainSeconds }}s
            - --warm-memory={{ $.Values.warmMemory }}
            {{- range ternary $.Values.publicUrls list $isGateway }}
            - {{ printf "--public-url=%s" . | quote }}
            {{- end }}
            {{- $namespace := $.Release.Namespace }}
            {{- range list "" (printf ".%s" $namespace) (printf ".%s.svc" $namespace) (printf ".%s.svc.%s" $namespace $.Values.clusterDomain) }}
            - --public-url=http://{{ $own.name }}{{ . }}:3001
            {{- end }}
            {{- if $isGateway }}
            - --routes=/run/skillcell/config/routes.yaml
            - --limits=/run/skillcell/config/limits.yaml
            {{- if $.Values.approvePermissions }}
            - --yes
            {{- end }}
            {{- end }}
            {{- if $.Values.secrets.tokens }}
            - --tokens=/run/skillcell/tokens/tokens.json
            {{- end }}
            {{- range $.Values.args }}
            - {{ quote . }}
            {{- end }}
          ports: [{name: http, containerPort: 3001}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 300}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
          # Until the Service has stopped sending it calls.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {{ toJson $own.resources }}
          {{- include "skillcell.container" $ | nindent 10 }}
            {{- range list "SKILLCELL_TOKEN" "SKILLCELL_PEER_TOKEN" }}
            - name: {{ . }}
              valueFrom: {secretKeyRef: {name: {{ $.Values.secrets.gateway | default $name | quote }}, key: {{ . }}}}
            {{- end }}
            {{- if and $isGateway $.Values.redis.secret }}
            - name: SKILLCELL_REDIS_URL
              valueFrom: {secretKeyRef: {name: {{ quote $.Values.redis.secret }}, key: {{ quote $.Values.redis.key }}}}
            {{- end }}
      volumes:
        - {name: state, emptyDir: {sizeLimit: {{ $own.storage }}}}
        - {name: tmp, emptyDir: {sizeLimit: {{ $own.storage }}}}
        - {name: config, configMap: {name: {{ $name }}}}
        {{- range $kind := list "tokens" "skills" }}
        {{- with get $.Values.secrets $kind }}
        - {name: {{ $kind }}, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- end }}
{{- end }}
