#!/usr/bin/env bash
# Build the wheel from the source distribution, install it without extras in a new environment, and use it outside the
# checkout. Usage: tools/test_wheel.sh BUILD_PYTHON TARGET_PYTHON
set -euo pipefail
project_directory=$(cd "$(dirname "$0")/.." && pwd)
scratch_directory=$(mktemp -d)
trap 'rm -rf "$scratch_directory"' EXIT
export MMAGRI_CACHE=$scratch_directory/cache
unset PYTHONPATH

"$1" -m build --quiet --outdir "$scratch_directory" "$project_directory"
"$2" -m venv "$scratch_directory/venv"
cd "$scratch_directory"
venv/bin/python -m pip install --quiet --no-compile --only-binary :all: \
  --constraint "$project_directory/requirements/constraints.txt" ./*.whl

run_command() {
  PYTHONDONTWRITEBYTECODE='' venv/bin/mmagri "$@" 2>&1 | tee -a commands.log
}
run_command convert generated:train=8,val=4,test=0 --to yolo --out dataset
run_command check dataset
run_command train sprout_quick --data dataset --epochs 1 --img-size 64 --batch-size 4 --work-dir run
run_command test run
run_command predict run dataset/images/val --out predictions
test -s predictions/predictions.json
# MMYOLO's own script imports on mmcv-lite, and the wheel has what mim looks for.
site_packages=$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
venv/bin/python "$site_packages/mmyolo/.mim/tools/train.py" --help >/dev/null
venv/bin/python "$site_packages/mmagri/.mim/tools/test.py" --launcher none --help >/dev/null
test -s "$site_packages/mmagri/.mim/model-index.yml"
if grep -E 'Warning|Traceback|nanobind|site-packages' commands.log; then
  echo 'A successful command printed the library diagnostics above.' >&2
  exit 1
fi

# Without the export extra, the error is one line that names the missing package.
if venv/bin/mmagri export run --format onnx --out exports 2>error.log; then exit 1; fi
cat error.log
test "$(wc -l <error.log)" -eq 1
grep -q 'pip install' error.log
echo "The wheel works on $(venv/bin/python --version)."
