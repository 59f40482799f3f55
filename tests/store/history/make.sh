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
DIE=e2 vf-eval run echo
rm -rf .veryfront/store/tmp
find .veryfront/store -name '*.lock' -delete
cp -r .veryfront/store "$out"
