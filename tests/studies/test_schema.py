import pytest

from mmagri.core.errors import ConfigError
from mmagri.studies.schema import read_study


@pytest.fixture
def parse_study(tmp_path):
    def parse_text(text, encoding='utf-8', **overrides):
        (tmp_path / 'example.yaml').write_text(text, encoding)
        return read_study(tmp_path / 'example.yaml', **overrides)

    return parse_text


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
def test_only_rows_are_required(parse_study, encoding):
    study = parse_study('rows: [yolov8_s_300e, esppd_s_300e]\r\n', encoding)
    assert (study.name, study.baseline, study.seed_count, study.profile) == ('example', 'yolov8_s_300e', 3, 'paper')


def test_hand_typed_file_equals_clean_file(parse_study, tmp_path):
    (tmp_path / 'configs').mkdir()
    (tmp_path / 'configs' / 'gate.py').touch()
    clean = """
    profile: quick
    published_on: '2012'
    rows: [configs/gate.py, {name: '640', config: a, published: {mAP50_95: 50.0}}]
    claims: [{says: x, row: '640', metric: mAP50}]
    spray: {target: [weed], nozzles: 4}
    """
    typed = r"""
    Profile: Quick
    Published on: 2012
    options:
    ROWS: [configs\gate.py, {Name: 640, Config: a, published: {mAP50-95: 50}}]
    claims: [{says: x, row: 640, metric: map50}]
    spray: {target: weed, protect: , nozzles: 4}
    """
    assert parse_study(typed) == parse_study(clean)


def test_paths_are_relative_to_study_file_except_in_overrides(parse_study, tmp_path):
    (tmp_path / 'gate.py').touch()
    (tmp_path / 'images').mkdir()
    study = parse_study('data: images\nrows: [{config: gate.py, weights: gate.py}]', data=None)
    assert study.data == str(tmp_path / 'images')
    assert study.rows[0].config == study.rows[0].weights == str(tmp_path / 'gate.py')
    assert parse_study('rows: [a]', data='images').data == 'images'


def test_option_precedence_is_row_command_profile_file(parse_study):
    text = """
    options: {optimizer: {lr: 1e-3}, epochs: 1, img_size: 1, batch_size: 1}
    quick: {options: {epochs: 2, img_size: 2, batch_size: 2}}
    rows: [{config: a, options: {batch_size: 4}}]
    """
    options = parse_study(text, profile='quick').merge_row_options(dict(img_size=3, batch_size=3))
    assert options == {'a': {'optimizer.lr': 0.001, 'epochs': 2, 'img_size': 3, 'batch_size': 4}}
    assert parse_study(text).merge_row_options({})['a']['epochs'] == 1


def test_claim_defaults_to_baseline_and_map50_95(parse_study):
    (claim,) = parse_study('claims: [{says: x, row: a}]\nbaseline: b\nrows: [a, b]').claims
    assert (claim.over, claim.metric) == ('b', 'mAP50_95')


@pytest.mark.parametrize('spray', [dict(target=[1], nozzles=4), dict(target=['weed'], protect=[], nozzles=4)])
def test_spray_settings_keep_values_that_scoring_key_digests(parse_study, spray):
    assert parse_study(f'rows: [a]\nspray: {spray}').spray.model_dump() == spray


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('', 'must be a mapping'),
        ('rows: []', 'rows .*at least 1 item'),
        ('rows: [a', 'not valid YAML'),
        ('rows: [a]\nrows: [b]', 'not valid YAML: .*rows'),
        ('rows: [a]\nRows: [b]', 'rows is given twice'),
        ('rows: [a]\noptions: {optimizer: {lr: 1}, optimizer.lr: 2}', 'optimizer.lr is given twice'),
        ('rows: [{config: a, published: {mAP50: 1, map50: 2}}]', 'mAP50 is given twice'),
        ('rows: [a]\nseed: 3', "did you mean 'seeds'"),
        ('rows: [a]\nname: b', 'name is unknown'),
        ('rows: [a]\nseeds: true', 'seeds must be a valid integer'),
        ('rows: [a, a]', r"duplicates of \['a'\]"),
        ('rows: [{name: a}]\nclaims: [{says: x, row: a}]', r'rows\.0: a row needs exactly one of config.*got \[\]\.$'),
        ('rows: [{config: a, published: {map: 1}}]', "must be 'mAP50' or 'mAP50_95'"),
        ('rows: [small]\nbaseline: smal', "did you mean 'small'"),
        ('rows: [a]\nprofile: fast', "profile must be 'paper' or 'quick', got 'fast'"),
        ('rows: [{config: a, options: {seed: 1}}]', 'sets the seed'),
        ('rows: [a]\nquick: {skip: {b: slow}}', "quick: no row is named 'b'"),
        ('rows: [a]\nclaims: [{says: x, row: b, over: c}]', "claims: no row is named 'b' or 'c'"),
        ('rows: [a]\nspray: {nozzles: 4}', r'spray\.target is missing'),
    ],
)
def test_invalid_file_error_names_key(parse_study, text, message):
    with pytest.raises(ConfigError, match=message):
        parse_study(text)


def test_all_errors_are_listed_together(parse_study):
    with pytest.raises(ConfigError) as error:
        parse_study('rows: [a]\nbaseline: b\nseeds: 0\nclaims: [{says: x, row: c}]\ntitel: x')
    keys = [line.split()[0] for line in str(error.value).splitlines()[1:]]
    assert keys == ['baseline:', 'seeds', 'claims:', 'titel']


def test_unknown_study_error_suggests_shipped_name():
    with pytest.raises(ConfigError, match="did you mean 'esppd_table4'"):
        read_study('esppd_tabel4')
