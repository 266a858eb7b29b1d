# Prometheus rules for the chart and for Compose. Each alert's runbook is in docs/observability.md; the external
# label `hyperframes_source`, if set, is put in front of that path.
#
# A labelled counter does not exist until it first counts, and increase() cannot see that first step. So a series
# that is new within the window counts whole: `(x unless last_over_time(x[1h] offset 10m)) or increase(x[10m])`.
groups:
  - name: hyperframes
    rules:
      - record: hyperframes:refused:increase10m
        expr: >-
          sum by (namespace, job, sender, receiver, code) (
            (hyperframes_refused_total unless last_over_time(hyperframes_refused_total[1h] offset 10m))
            or increase(hyperframes_refused_total[10m]))

      # To set another length, change `le` to another bucket's bound, and the 100 in HyperFramesChainsGrowing.
      - record: hyperframes:long_chains:total
        expr: provenance_chain_length_count - ignoring (le) provenance_chain_length_bucket{le="100.0"}

      - alert: HyperFramesServiceDown
        expr: >-
          max by (namespace, job, process) (
            last_over_time(hyperframes_ready{process=~"router|engine|memory|auditor|gateway"}[1d]))
          unless max by (namespace, job, process) (hyperframes_ready) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the {{ $labels.process }} is ready.
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesservicedown"

      - alert: HyperFramesLedgerFull
        expr: sum by (namespace, job) (hyperframes:refused:increase10m{code="ledger_full"}) > 0
        labels: {severity: critical}
        annotations:
          summary: The ledger has no room, so frames are refused.
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesledgerfull"

      - alert: HyperFramesRefusals
        expr: >-
          sum by (namespace, job, sender, code) (
            hyperframes:refused:increase10m{code!~"ledger_full|circuit_open|rejected_by_rule"}) > 10
        labels: {severity: warning}
        annotations:
          summary: Frames from {{ $labels.sender }} are being refused with {{ $labels.code }}.
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesrefusals"

      - alert: HyperFramesCircuitOpen
        expr: max by (namespace, job, agent) (hyperframes_circuit_open) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} keeps crashing, so its tasks are refused."
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframescircuitopen"

      - alert: HyperFramesBacklog
        expr: max by (namespace, job, agent) (hyperframes_backlog) > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} has {{ $value }} messages waiting."
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesbacklog"

      - alert: HyperFramesAgentStalled
        expr: >-
          max by (namespace, job, agent) (hyperframes_backlog{agent!="engine"}) > 0
          unless sum by (namespace, job, agent) (increase(hyperframes_replies_total[10m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} has tasks waiting and answers none."
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesagentstalled"

      - alert: HyperFramesRunsStalled
        expr: >-
          max by (namespace, job) (hyperframes_timer_lag_seconds) > 60
          or (max by (namespace, job) (hyperframes_backlog{agent="engine"}) > 0
            unless sum by (namespace, job) (increase(hyperframes_run_events_total[5m])) > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Runs are making no progress, though the engine has work that is due.
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesrunsstalled"

      - alert: HyperFramesRunsEscalated
        expr: >-
          sum by (namespace, job, workflow, reason) (
            (hyperframes_escalations_total unless last_over_time(hyperframes_escalations_total[1h] offset 30m))
            or increase(hyperframes_escalations_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A run of {{ $labels.workflow }} stopped for a person, with {{ $labels.reason }}.
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesrunsescalated"

      - alert: HyperFramesChainsGrowing
        expr: >-
          max by (namespace, job, workflow) (max_over_time(hyperframes_live_chain_length[10m])) > 100
          or sum by (namespace, job, workflow) (
            (hyperframes:long_chains:total unless last_over_time(hyperframes:long_chains:total[1h] offset 30m))
            or increase(hyperframes:long_chains:total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Chains of {{ or $labels.workflow "plain emits" }} have grown past the set length.
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframeschainsgrowing"

      - alert: HyperFramesAuditorLag
        expr: max by (namespace, job) (hyperframes_auditor_lag) > 5000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The auditor is {{ $value }} ledger messages behind.
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesauditorlag"

      - alert: HyperFramesProjectRefused
        expr: max by (namespace, job) (hyperframes_project_problems) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The newest contracts, rules or workflows have problems and are not in force.
          runbook_url: "{{ $externalLabels.hyperframes_source }}docs/observability.md#hyperframesprojectrefused"
