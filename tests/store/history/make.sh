#!/usr/bin/env bash
# `make.sh FOLDER` writes a store with the `vf-eval` on the path, with one run of each kind. Use it once for a new format.
set -u
out=$(realpath -m "$1") work=$(mktemp -d)
cp -r "$(dirname "$0")/project/." "$work"
cd "$work" || exit
vf-eval run
vf-eval baseline echo --pin
WRONG=e1 vf-eval run echo --fail-on regression
vf-eval score latest --export local
vf-eval run echo --baseline-model test/good --candidate-model test/bad
vf-eval run echo --limit 1
# Dies as the third call begins. With DIE=e2 the variable would be part of the run's fingerprint.
python - run echo <<'END'
import itertools, os, sys
from vf_eval_pipeline.cli import main
calls = itertools.count(1)
sys.addaudithook(lambda event, given: event == "open" and given[0] == "calls.log" and next(calls) == 3 and os._exit(9))
main()
END
rm -rf .veryfront/store/tmp
find .veryfront/store -name '*.lock' -delete
cp -r .veryfront/store "$out"
