groups:
  - name: skillcell
    rules:
      - alert: SkillcellDown
        expr: up{job="skillcell"} == 0 or absent(up{job="skillcell"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A gateway does not answer Prometheus."}
      - alert: SkillFailing
        expr: |
          sum by (skill, version) (rate(skills_calls_total{outcome="failed"}[5m]))
            / sum by (skill, version) (rate(skills_calls_total{outcome=~"ok|failed"}[5m])) > 0.05
          and sum by (skill, version) (increase(skills_calls_total{outcome="failed"}[5m])) >= 3
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.skill }} {{ $labels.version }} fails {{ $value | humanizePercentage }} of its calls."}
      - alert: SkillDown
        expr: min by (skill, version) (skills_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.skill }} {{ $labels.version }} fails its health check, or its breaker is open."}
      - alert: SkillSlow
        expr: histogram_quantile(0.95, sum by (skill, le) (rate(skills_execution_duration_seconds_bucket[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "One call of {{ $labels.skill }} in 20 takes more than 10 seconds."}
      - alert: SkillQueueing
        expr: sum by (skill) (skills_queue_depth) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls of {{ $labels.skill }} have been waiting for slots for 10 minutes."}
      - alert: SkillViolations
        expr: sum by (skill, kind) (increase(skills_violations_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "The sandbox denied {{ $labels.skill }} something of the kind {{ $labels.kind }}."}
      - alert: SkillNotLoaded
        expr: skills_load_failures > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot load some skills. Its log says why."}
      - alert: SkillcellCannotRun
        expr: sum by (instance, code) (increase(skills_errors_total{code=~"SANDBOX_UNAVAILABLE|UNEXPECTED_ERROR"}[5m])) > 0
        labels: {severity: critical}
        annotations: {summary: "Calls on {{ $labels.instance }} end with {{ $labels.code }}. Check its disk and its log."}
