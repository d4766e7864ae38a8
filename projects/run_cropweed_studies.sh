#!/bin/bash
# The papers' studies under the quick profile on CropWeed, in order of priority. Run it again to resume.
# CROPWEED is a directory with scenes.yaml, which assigns each scene to one split, and random.yaml, which leaks.
# Further arguments, such as --dry-run, are passed to every study.
set -u
cropweed_directory=${1:?usage: $0 CROPWEED [--dry-run]}
extra_arguments=("${@:2}")
projects_directory=$(dirname "$0")
exit_status=0
trap 'exit 130' INT

run_study() { # project, study, split, seeds
    mmagri study "$2" --data "$cropweed_directory/$3.yaml" --profile quick --seeds "$4" \
        --out "$projects_directory/$1/results/$2_quick_$3" "${extra_arguments[@]}" || exit_status=1
    python "$projects_directory/../tools/model_zoo.py" write || exit_status=1
}

run_study esppd esppd_table4 scenes 3
run_study esppd esppd_table3 scenes 1
run_study esppd esppd_table5 scenes 1
run_study yolo_ev yolo_ev_table2 scenes 1
run_study yolo_ev yolo_ev_leak scenes 1
run_study yolo_ev yolo_ev_leak random 1
exit $exit_status
