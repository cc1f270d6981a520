# A Prometheus rule file. For the Prometheus operator, put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: kkp-operator
    rules:
      - alert: KkpNoLeader
        expr: absent(kkp_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica leads, so nothing is reconciled."}
      - alert: KkpWatchSilent
        expr: max by (controller, watch) (kkp_watch_last_contact_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.controller }} controller does not see changes of {{ $labels.watch }}."}
      - alert: KkpObjectsFailing
        expr: sum by (controller) (kkp_objects{state="failing"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} objects of the {{ $labels.controller }} controller keep failing. Their events say why."}
      - alert: KkpPassesQueued
        expr: sum by (controller) (kkp_objects{state="queued"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.controller }} controller has too few workers, or a remote system hangs."}
      - alert: KkpNeedsAttention
        expr: sum by (reason) (increase(kkp_reconcile_warnings_total{reason=~"Contested|OldTokenInUse|TokenNotAccepted|DrainBlocked|VMLost"}[30m])) > 0
        for: 45m
        labels: {severity: warning}
        annotations: {summary: "Objects keep getting {{ $labels.reason }} events."}
