#!/usr/bin/env bash
# Puts llama.cpp and SmolLM2-135M-Instruct into ~/.cache/hyperframes/model, for the test against a real model.
# It needs micromamba, for conda-forge's llama.cpp, and the .venv that ./dev makes. It needs no root.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
folder=${XDG_CACHE_HOME:-$HOME/.cache}/hyperframes/model

if [ ! -x "$folder/bin/llama-server" ]; then
  command -v micromamba >/dev/null || { echo "llama.cpp comes from conda-forge; install micromamba." >&2; exit 2; }
  micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'
fi
[ -e "$folder/model.gguf" ] ||
  "$here/../.venv/bin/uv" run --quiet --script "$here/convert_test_model.py" "$folder/model.gguf"
