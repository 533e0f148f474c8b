#!/usr/bin/env bash
# Builds the wheel, installs it on a Python from conda-forge in FOLDER, and runs check.py there.
#
#     tests/install/wheel.sh newest FOLDER    the newest Python that has a wheel of every dependency
#     tests/install/wheel.sh lowest FOLDER    the lowest versions that pyproject.toml allows
#
# torch is never taken from PyPI, where it brings gigabytes of CUDA. The checks don't need it.
set -euo pipefail
folder=$(realpath --canonicalize-missing "$2")
cd "$(dirname "$0")/../.."
unset PYTHONPATH
export UV_HTTP_RETRIES=8 UV_HTTP_TIMEOUT=180

case $1 in
newest) conda=(python=3.14) versions=(--constraints tests/install/newest.txt) ;;
lowest) conda=(python=3.11 pytorch-cpu=2.6) versions=(--resolution lowest-direct --upgrade) ;;
*) echo "The first argument is newest or lowest." >&2; exit 2 ;;
esac
micromamba create --yes --quiet --prefix "$folder" --channel conda-forge uv "${conda[@]}"

# From a copy, so that nothing that an earlier build left behind gets into the wheel.
mkdir "$folder/source"
git ls-files -z | xargs -0 cp --no-dereference --parents --target-directory "$folder/source"
uv=("$folder/bin/uv" --quiet --no-config)
"${uv[@]}" build --python "$folder/bin/python" --out-dir "$folder/dist" "$folder/source"

# With pyproject.toml, the bounds count as direct ones.
echo torch > "$folder/excluded.txt"
"${uv[@]}" pip install --python "$folder/bin/python" --excludes "$folder/excluded.txt" \
    --only-binary :all: "${versions[@]}" --requirements pyproject.toml --extra delta \
    "$folder"/dist/*.whl

"$folder/bin/python" -I tests/install/check.py
