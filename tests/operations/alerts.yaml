# For `promtool test rules`.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="skillcell"}', values: 1x30 0x5}
      - {series: 'skills_calls_total{skill="bad",version="1",outcome="ok"}', values: 0+9x30}
      - {series: 'skills_calls_total{skill="bad",version="1",outcome="failed"}', values: 0+1x30}
      - {series: 'skills_calls_total{skill="misused",version="1",outcome="ok"}', values: 0+1x30}
      - {series: 'skills_calls_total{skill="misused",version="1",outcome="rejected"}', values: 0+99x30}
      - {series: 'skills_calls_total{skill="misused",version="1",outcome="failed"}', values: 0x30}
      - {series: 'skills_up{skill="bad",version="1"}', values: 0x30}
      - {series: 'skills_execution_duration_seconds_bucket{skill="bad",le="10"}', values: 0+5x30}
      - {series: 'skills_execution_duration_seconds_bucket{skill="bad",le="30"}', values: 0+10x30}
      - {series: 'skills_execution_duration_seconds_bucket{skill="bad",le="+Inf"}', values: 0+10x30}
      - {series: 'skills_queue_depth{skill="bad"}', values: 3x30}
      - {series: 'skills_violations_total{skill="bad",kind="read"}', values: 0x20 1x10}
      - {series: 'skills_load_failures', values: 1x30}
      - {series: 'skills_errors_total{code="UNEXPECTED_ERROR"}', values: 0+1x30}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 25m, exp_samples: [{value: 7}]}
      - {expr: 'count(ALERTS{alertstate="firing",alertname="SkillcellDown"})', eval_time: 35m, exp_samples: [{value: 1}]}
    alert_rule_test:
      - alertname: SkillFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {skill: bad, version: "1", severity: critical}
            exp_annotations: {summary: bad 1 fails 10% of its calls.}
