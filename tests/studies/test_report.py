import csv
import json
import shutil
import subprocess

import pytest

from mmagri.core.errors import ConfigError
from mmagri.studies.latex import format_latex_tables
from mmagri.studies.report import write_report
from mmagri.studies.results import load_results, save_results
from mmagri.studies.tables import build_claims_table, build_scores_table, list_external_notes, summarize_results
from tests.studies.builders import build_results, build_row

RESULTS = build_results(
    build_row('base', [0.50, 0.60, 0.70], published={'mAP50': 95.4}),
    build_row('same', [0.50, 0.60, 0.70], published={'mAP50': 96.2}),
    build_row('up', [0.52, 0.621, 0.719]),  # far below the standard deviation: only a paired test detects it
    build_row('down', [0.40, 0.51, 0.60]),
    build_row('noisy', [0.70, 0.55, 0.72]),
    build_row('partial', [0.9], failures={'1': 'the loss is nan'}),
    build_row('=<b>_50%', [], skipped='too slow.'),
)


def test_scores_table_shows_mean_and_sd_or_status():
    rows = {cells[0]: cells[1:] for cells in build_scores_table(RESULTS)[1]}
    assert rows['base'] == ['3', '50.0 ± 0.0', '50.0 ± 0.0', '60.0 ± 10.0', '30.0 ± 5.0']
    assert rows['partial'] == ['1 of 3, 1 failed', '50.0', '50.0', '90.0', '45.0']
    assert rows['=<b>_50%'] == ['not run', '-', '-', '-', '-']


def test_claims_table_has_expected_outcomes():
    rows = build_claims_table(RESULTS)[1]
    assert rows[0] == ['same wins', 'mAP50', '+0.8', '+0.0 (+0.0 to +0.0)', 'open: within noise']
    outcomes = ['supported', 'contradicted', 'open: within noise', 'open: needs more seeds', 'not run']
    assert [cells[-1] for cells in rows[1:]] == outcomes


def test_results_round_trip_and_newer_format_is_rejected(tmp_path):
    save_results(RESULTS, tmp_path)
    assert summarize_results(load_results(tmp_path)) == json.loads(json.dumps(summarize_results(RESULTS)))
    (tmp_path / 'results.json').write_text('{"study_format_version": 99}')
    with pytest.raises(ConfigError, match='Upgrade mmagri'):
        load_results(tmp_path)


def test_every_format_escapes_row_names(tmp_path):
    html = write_report(RESULTS, tmp_path).read_text('utf-8')
    assert '=&lt;b&gt;_50% was not run: too slow.' in html
    assert 'These are short runs' in html
    assert 'partial failed with seed 1: the loss is nan' in html
    assert r'=\textless{}b\textgreater{}\_50\% & not run' in (tmp_path / 'tables.tex').read_text('utf-8')
    assert '<b>' not in (tmp_path / 'report.md').read_text('utf-8')
    rows = list(csv.DictReader((tmp_path / 'scores.csv').read_text('utf-8').splitlines()))
    assert (rows[-1]['name'], rows[-1]['mAP50']) == ("'=<b>_50%", '')
    assert (rows[2]['mAP50_difference_mean'], rows[2]['mAP50_difference_verdict']) == ('0.02', 'better')
    assert (tmp_path / 'curves.pdf').read_bytes().startswith(b'%PDF')


EXTERNAL = dict(setup=None, external=dict(kind='model', leaked_images=None))
FOLD_RESULTS = build_results(
    build_row('base', [0.50, 0.60, 0.70]),
    build_row('\N{GREEK SMALL LETTER ALPHA}-IoU & 100%', [0.52, 0.621, 0.719]),
    build_row('[partial]', [0.9]),
    build_row('peer', [0.40, 0.51, 0.60], **EXTERNAL),
    seeds=1,
    folds=[dict(name=name, groups=[name], train_images=34, val_images=6, test_images=20) for name in 'abc'],
)


def test_fold_results_have_intervals_and_verdicts_over_folds():
    summary = summarize_results(FOLD_RESULTS)
    margin = 4.302653 * 0.1 * (1 / 3 + 1 / 2) ** 0.5  # Student's quantile for 2 degrees of freedom
    assert summary.rows[0].mAP50_interval == pytest.approx(dict(low=0.6 - margin, high=0.6 + margin))
    assert [row.mAP50_difference.verdict for row in summary.rows[1:]] == ['better', 'too few folds', 'needs more seeds']
    assert [row.status for row in summary.rows] == ['done', 'done', '1 of 3', 'done']
    assert [fold.mAP50['[partial]'] for fold in summary.folds] == [0.9, None, None]


def test_external_row_is_paired_with_every_seed_and_counts_as_one():
    results = build_results(build_row('base', [0.5, 0.51, 0.52]), build_row('peer', [0.3], **EXTERNAL))
    row = summarize_results(results).rows[1]
    assert (row.status, row.external, row['leaked_images']) == ('done', 'model', None)
    assert (row.mAP50_difference.mean, row.mAP50_difference.verdict) == (pytest.approx(-0.21), 'needs more seeds')


def test_latex_marks_best_complete_row_and_external_row():
    scores, folds, *_ = (table.splitlines() for table in format_latex_tables(FOLD_RESULTS))
    assert [line.split(' & ')[-2] for line in scores[5:9]] == [
        '60.0 (20.7 to 99.3)',
        r'\textbf{62.0 (22.9 to 100.0)}',
        '90.0',
        '50.3 (11.0 to 89.7)',
    ]
    assert scores[8].startswith(r'peer\dag{} &')
    assert scores[9:11] == [
        r'\bottomrule',
        r'\multicolumn{6}{l}{\footnotesize \dag{} Not trained by this study. Leaks are unknown.} \\',
    ]
    assert folds[5] == r'a & 34 & 6 & 20 & 25.0 & 26.0 & \textbf{45.0} & 20.0 \\'


@pytest.mark.skipif(not shutil.which('pdflatex'), reason='needs pdflatex')
def test_latex_tables_compile(tmp_path):
    write_report(FOLD_RESULTS, tmp_path)
    process = subprocess.run(['pdflatex', '-halt-on-error', 'preview'], cwd=tmp_path, capture_output=True, check=False)
    assert process.returncode == 0, process.stdout[-1000:]


def test_footnote_gives_known_leak_counts():
    known_row = build_row('ours', [0.5], setup=None, external=dict(kind='model', leaked_images=4))
    assert list_external_notes(build_results(known_row, build_row('peer', [0.3], **EXTERNAL))) == [
        '† Not trained by this study. Leaked images: 4 for ours; otherwise unknown.'
    ]
