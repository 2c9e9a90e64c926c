"""What /metrics reports. No label holds a user's text."""

from prometheus_client import Counter, Gauge, Histogram

DELIVERIES = Counter("graphfold_hook_deliveries", "Webhook deliveries.", ["outcome"])
VERSIONS = Counter("graphfold_hook_versions", "Attempts to optimize a version.", ["outcome"])
POLLS = Counter("graphfold_hook_polls", "Searches of the whole registry.", ["outcome"])
REGISTRY_ERRORS = Counter("graphfold_hook_registry_errors", "Models left for the next poll.")
LAST_POLL = Gauge(
    "graphfold_hook_last_poll_timestamp_seconds", "When the last successful poll ended."
)
IN_PROGRESS = Gauge("graphfold_hook_versions_in_progress", "Versions being optimized now.")
SECONDS = Histogram(
    "graphfold_hook_version_seconds",
    "The time of one attempt, from download to registration.",
    buckets=(5, 10, 20, 40, 80, 160, 320, 640, 1280),
)

# A series that starts at its first event would hide that event from rate().
for _counter, _outcomes in (
    (DELIVERIES, ("accepted", "ignored", "refused")),
    (VERSIONS, ("optimized", "failed", "postponed")),
    (POLLS, ("ok", "failed")),
):
    for _outcome in _outcomes:
        _counter.labels(_outcome)
