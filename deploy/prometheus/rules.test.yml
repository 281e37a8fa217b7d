# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a budget that is nearly spent fires once for two API processes, and a key without one never does
    interval: 1m
    input_series:
      - { series: 'stipend_budget_usd{instance="a",scope="key",name="nightly"}', values: 20x5 }
      - { series: 'stipend_budget_usd{instance="b",scope="key",name="nightly"}', values: 20x5 }
      - { series: 'stipend_budget_spent_usd{instance="a",scope="key",name="nightly"}', values: 15 15 17 }
      - { series: 'stipend_budget_spent_usd{instance="b",scope="key",name="nightly"}', values: 15 15 17 }
      - { series: 'stipend_budget_spent_usd{instance="a",scope="key",name="ops"}', values: 900x5 }
    alert_rule_test:
      - { alertname: StipendBudgetNearlySpent, eval_time: 1m }
      - alertname: StipendBudgetNearlySpent
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, scope: key, name: nightly }
            exp_annotations:
              summary: The budget of "nightly" is 85% spent. The console shows on what.

  - name: a batch that stays paused
    interval: 1m
    input_series:
      - { series: 'stipend_batches{status="paused"}', values: 0 1x10 }
    alert_rule_test:
      - { alertname: StipendBatchPaused, eval_time: 4m }
      - alertname: StipendBatchPaused
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A batch is paused. The console gives the cause, and "stipend continue ID" resumes it.

  - name: limit stops that all come at once, on a model never seen before
    interval: 1m
    input_series:
      - { series: 'stipend_jobs_finished_total{model="other",stop_reason="limit_turns"}', values: 0x60 }
      - { series: 'stipend_jobs_finished_total{model="new",stop_reason="limit_turns"}', values: _x40 50x20 }
    alert_rule_test:
      - { alertname: StipendLimitStopsRising, eval_time: 39m }
      - alertname: StipendLimitStopsRising
        eval_time: 45m
        exp_alerts: &limit_stops
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: More jobs than usual stop at a limit. Read a stopped job's transcript in the console.

  - name: a steady share of limit stops is no news, and a rise from it is
    interval: 1m
    input_series:
      - { series: 'stipend_jobs_finished_total{model="m",stop_reason="end_turn"}', values: 0+7x90 }
      - { series: 'stipend_jobs_finished_total{model="m",stop_reason="limit_turns"}', values: 0+3x60 200+20x29 }
    alert_rule_test:
      - { alertname: StipendLimitStopsRising, eval_time: 60m }
      - { alertname: StipendLimitStopsRising, eval_time: 75m, exp_alerts: *limit_stops }

  - name: the first overrun of a model never seen before
    interval: 1m
    input_series:
      - { series: 'stipend_hold_overruns_total{model="other"}', values: 0x80 }
      - { series: 'stipend_hold_overruns_total{model="new"}', values: _x5 1x75 }
    alert_rule_test:
      - { alertname: StipendHoldOverrun, eval_time: 4m }
      - alertname: StipendHoldOverrun
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: A provider billed more than was held, so a budget could be passed. The workers' logs name the job.
      - { alertname: StipendHoldOverrun, eval_time: 70m }

  - name: no worker, and later no API process either
    interval: 1m
    input_series:
      - { series: stipend_workers, values: 2x4 0x4 1x4 stale }
    alert_rule_test:
      - { alertname: StipendNoWorker, eval_time: 6m }
      - alertname: StipendNoWorker
        eval_time: 8m
        exp_alerts: &no_worker
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No worker is alive, or no API process can say. Check the workers, the API and Redis.
      - { alertname: StipendNoWorker, eval_time: 12m }
      - { alertname: StipendNoWorker, eval_time: 18m, exp_alerts: *no_worker }

  - name: a large batch that drains is no backlog, and a queue that keeps growing is
    interval: 1m
    input_series:
      - { series: 'stipend_queue_jobs{state="queued"}', values: 0x4 20000-100x54 14600+50x59 }
    alert_rule_test:
      - { alertname: StipendBacklogGrowing, eval_time: 40m }
      - alertname: StipendBacklogGrowing
        eval_time: 105m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Jobs have come faster than they end for 30 minutes. Add workers, or raise the provider's rate limits.
