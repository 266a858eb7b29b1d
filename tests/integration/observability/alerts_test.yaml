# promtool test rules alerts_test.yaml
rule_files: [../../../deploy/helm/files/alerts.yaml]

tests:
  - name: a service is down only when no replica is ready, even if its targets vanish
    interval: 1m
    external_labels: &source {hyperframes_source: "https://git.example/hyperframes/"}
    input_series:
      - {series: 'hyperframes_ready{process="router", instance="a"}', values: 1x5 stale}
      - {series: 'hyperframes_ready{process="router", instance="b"}', values: 1x10 0x5 stale}
      - {series: 'hyperframes_ready{process="removed-agent"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: HyperFramesServiceDown, eval_time: 10m}
      - alertname: HyperFramesServiceDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, process: router}
            exp_annotations:
              summary: No replica of the router is ready.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesservicedown
      - alertname: HyperFramesServiceDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, process: router}
            exp_annotations:
              summary: No replica of the router is ready.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesservicedown

  - name: the first refusal for lack of room is enough
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_refused_total{code="ledger_full"}', values: _x5 1x30}
    alert_rule_test:
      - {alertname: HyperFramesLedgerFull, eval_time: 4m}
      - alertname: HyperFramesLedgerFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The ledger has no room, so frames are refused.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesledgerfull
      - {alertname: HyperFramesLedgerFull, eval_time: 20m}

  - name: a burst of refusals counts though it makes a new series, and those that rules ask for do not
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_refused_total{sender="unknown", code="bad_signature"}', values: _x5 50x30 100x5}
      - {series: 'hyperframes_refused_total{sender="shop", code="stale_frame"}', values: 3x40}
      - {series: 'hyperframes_refused_total{sender="shop", code="rejected_by_rule"}', values: 0+100x40}
    alert_rule_test:
      - alertname: HyperFramesRefusals
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, sender: unknown, code: bad_signature}
            exp_annotations:
              summary: Frames from unknown are being refused with bad_signature.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesrefusals
      - {alertname: HyperFramesRefusals, eval_time: 30m}
      - alertname: HyperFramesRefusals
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, sender: unknown, code: bad_signature}
            exp_annotations:
              summary: Frames from unknown are being refused with bad_signature.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesrefusals

  - name: a gap in scraping does not make old refusals new
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_refused_total{sender="shop", code="stale_frame"}', values: 50x15 stale _x10 50x20}
    alert_rule_test:
      - {alertname: HyperFramesRefusals, eval_time: 30m}

  - name: one router's open circuit is enough
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_circuit_open{agent="clerk", instance="a"}', values: 0x2 1x5 0x5}
      - {series: 'hyperframes_circuit_open{agent="clerk", instance="b"}', values: 0x15}
    alert_rule_test:
      - alertname: HyperFramesCircuitOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, agent: clerk}
            exp_annotations:
              summary: clerk keeps crashing, so its tasks are refused.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframescircuitopen
      - {alertname: HyperFramesCircuitOpen, eval_time: 10m}

  - name: every router reports the same backlog, which counts once
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_backlog{agent="clerk", instance="a"}', values: 300x15 900x15}
      - {series: 'hyperframes_backlog{agent="clerk", instance="b"}', values: 300x15 900x15}
    alert_rule_test:
      - {alertname: HyperFramesBacklog, eval_time: 15m}
      - alertname: HyperFramesBacklog
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, agent: clerk}
            exp_annotations:
              summary: clerk has 900 messages waiting.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesbacklog

  - name: an agent is stalled if tasks wait and it does not answer
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_backlog{agent="busy"}', values: 5x20}
      - {series: 'hyperframes_replies_total{agent="busy"}', values: 0+1x20}
      - {series: 'hyperframes_backlog{agent="idle"}', values: 0x20}
      - {series: 'hyperframes_backlog{agent="dead"}', values: 1x20}
    alert_rule_test:
      - {alertname: HyperFramesAgentStalled, eval_time: 3m}
      - alertname: HyperFramesAgentStalled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, agent: dead}
            exp_annotations:
              summary: dead has tasks waiting and answers none.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesagentstalled

  - name: runs are stalled if the engine's messages wait and nothing happens
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_backlog{agent="engine"}', values: 5x30}
      - {series: 'hyperframes_run_events_total{workflow="report"}', values: 0+9x10 90x20}
    alert_rule_test:
      - {alertname: HyperFramesRunsStalled, eval_time: 10m}
      - alertname: HyperFramesRunsStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Runs are making no progress, though the engine has work that is due.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesrunsstalled

  - name: runs that wait for people are not stalled, but overdue ones are
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_live_runs', values: 40x30}
      - {series: 'hyperframes_backlog{agent="engine"}', values: 0x30}
      - {series: 'hyperframes_timer_lag_seconds', values: 0x15 60+60x15}
    alert_rule_test:
      - {alertname: HyperFramesRunsStalled, eval_time: 15m}
      - alertname: HyperFramesRunsStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Runs are making no progress, though the engine has work that is due.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesrunsstalled

  - name: one escalation is enough
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_escalations_total{workflow="report", reason="no_route_matched"}', values: _x5 1x50}
    alert_rule_test:
      - alertname: HyperFramesRunsEscalated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, workflow: report, reason: no_route_matched}
            exp_annotations:
              summary: A run of report stopped for a person, with no_route_matched.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesrunsescalated
      - {alertname: HyperFramesRunsEscalated, eval_time: 40m}

  - name: a long chain counts whether its run has ended or not
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'provenance_chain_length_count{workflow="ended"}', values: 0+1x60}
      - {series: 'provenance_chain_length_bucket{workflow="ended", le="100.0"}', values: 0+1x10 10+1x50}
      - {series: 'hyperframes_live_chain_length{workflow="looping"}', values: 0+10x15 stale}
    alert_rule_test:
      - {alertname: HyperFramesChainsGrowing, eval_time: 9m}
      - alertname: HyperFramesChainsGrowing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, workflow: ended}
            exp_annotations:
              summary: Chains of ended have grown past the set length.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframeschainsgrowing
          - exp_labels: {severity: warning, workflow: looping}
            exp_annotations:
              summary: Chains of looping have grown past the set length.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframeschainsgrowing
      - {alertname: HyperFramesChainsGrowing, eval_time: 50m}

  - name: the auditor may lag for a while
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_auditor_lag', values: 9000x5 0 9000x15}
    alert_rule_test:
      - {alertname: HyperFramesAuditorLag, eval_time: 12m}
      - alertname: HyperFramesAuditorLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The auditor is 9000 ledger messages behind.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesauditorlag

  - name: a project's files stay refused
    interval: 1m
    external_labels: *source
    input_series:
      - {series: 'hyperframes_project_problems', values: 2x10 0x5}
    alert_rule_test:
      - alertname: HyperFramesProjectRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The newest contracts, rules or workflows have problems and are not in force.
              runbook_url: https://git.example/hyperframes/docs/observability.md#hyperframesprojectrefused
      - {alertname: HyperFramesProjectRefused, eval_time: 13m}
