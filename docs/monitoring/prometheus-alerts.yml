# Alert rules for the metrics of nestjs-safe-retry/otel. Adjust the thresholds to your service level objectives.
# Some exporters add a unit suffix to a metric's name, so those selectors accept both forms.
groups:
  - name: nestjs-safe-retry
    rules:
      # A permanent failure, such as a validation error, says nothing about the health of the dependency.
      - alert: RetryCallsFailing
        expr: |
          sum by (job, retry_policy) (increase(retry_calls_total{retry_outcome=~"failure|rejected", error_type!="permanent"}[5m]))
            / (sum by (job, retry_policy) (increase(retry_calls_total{retry_outcome!="cancelled"}[5m])) >= 10)
            > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.retry_policy }} fail or are rejected.'
          description: The retry_reason label of retry_give_ups_total and retry_refusals_total gives the cause.

      - alert: RetryDependencyDegraded
        expr: |
          sum by (job, retry_policy) (increase(retry_calls_total{retry_outcome="success", retry_retried="true"}[5m]))
            / (sum by (job, retry_policy) (increase(retry_calls_total{retry_outcome!="cancelled"}[5m])) >= 10)
            > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.retry_policy }} succeed only after a retry.'
          description: Retries hide these failures from callers, but add latency and load.

      - alert: RetryBudgetExhausted
        expr: sum by (job, retry_policy) (increase(retry_give_ups_total{retry_reason="budget"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The retry budget of {{ $labels.retry_policy }} is denying retries.
          description: Too many calls are failing for all of them to be retried. Check the dependency before raising the budget.

      - alert: RetryCircuitOpen
        expr: max by (job, retry_policy) ({__name__=~"retry_breaker_open(_ratio)?"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A circuit of {{ $labels.retry_policy }} is open.
          description: RetryService.getPartitionStats() shows which partition is failing.

      - alert: RetryPolicyPaused
        expr: max by (job, retry_policy) ({__name__=~"retry_paused(_ratio)?"}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A directive has paused {{ $labels.retry_policy }} for 30 minutes.
          description: RetryControl.list() shows the active directives.

      - alert: RetryRequestsShed
        expr: sum by (job) (increase(retry_shed_requests_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }} is overloaded and is shedding requests.'
          description: The retry_shed_cause label of retry_shed_requests_total gives the limit that was reached.

      - alert: RetryHookOrJobFailing
        expr: sum by (job, retry_policy, retry_fault_source) (increase(retry_faults_total[15m])) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.retry_fault_source }} of {{ $labels.retry_policy }} keeps failing.'
          description: The application's log has the stack frames, in the context Retry.
