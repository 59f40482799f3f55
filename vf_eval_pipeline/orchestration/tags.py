"""The tags by which Dagster runs find each other and their run in the store."""

EVAL_TAG = "vf-eval/eval"  # The eval's slug.
RUN_ID_TAG = "vf-eval/run-id"  # The run in the store.
NIGHTLY_TAG = "vf-eval/nightly"
AFTER_ALERT_TAG = "vf-eval/after-alert"  # On a run of `bisect` whose finding goes to the webhook.
CULPRIT_TAG = "vf-eval/culprit"  # That finding.
SPENT_TAG = "vf-eval/spent-{:.8}"  # Tokens and dollars. It names its run, since a re-execution inherits tags.

# On a run that hands its work to others, which the sensor `launcher` starts.
STATE_TAG = "vf-eval/handover"
WAITING, DONE = "waiting", "done"
SPREAD_TAG = "vf-eval/spread"  # Over how many runs.

# On those others.
LAUNCH_TAG = "vf-eval/launch"  # The id of the run that handed its work over.
SHARE_TAG = "vf-eval/share"  # "2/4": the second of four shares; or LAST_SHARE.
LAST_SHARE = "summary"
