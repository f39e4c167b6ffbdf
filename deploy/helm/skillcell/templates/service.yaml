{{- range $component, $own := include "skillcell.workloads" . | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $own.name }}
  labels: {{- include "skillcell.labels" $ | nindent 4 }}
spec:
  ports: [{name: http, port: 3001, targetPort: http}]
  selector: {{- include "skillcell.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ quote $component }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $own.name }}
  labels: {{- include "skillcell.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ $.Values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "skillcell.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ quote $component }}
{{- if $own.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $own.name }}
  labels: {{- include "skillcell.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $own.name }}}
  minReplicas: {{ $own.autoscaling.minReplicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: ContainerResource
      containerResource:
        container: skillcell
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $own.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}
