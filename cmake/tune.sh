#!/bin/bash
# Builds build-tuned/retry-proxy with profile-guided and link-time optimisation. It needs GCC, and the
# programs in tuning-packages.txt for the traffic that makes the profile.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin

build() {
  cmake --preset tuned --log-level=WARNING -DRETRY_PROXY_PROFILE="$1" >/dev/null
  cmake --build build-tuned --parallel "$(nproc)"
}

if grep -qsx 'RETRY_PROXY_PROFILE:STRING=use' build-tuned/CMakeCache.txt &&
  [[ $(ninja -C build-tuned -n) == *"no work to do"* ]]; then
  exit
fi
build record
find build-tuned -name '*.gcda' -delete
"${PYTHON:-/usr/bin/python3}" tests/bench/train.py build-tuned/retry-proxy
build use
