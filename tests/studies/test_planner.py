import pytest

from mmagri.config.loader import list_shipped_configs, load_config
from mmagri.studies.planner import load_profile_config, select_shared_machine
from mmagri.studies.probe import ProbeResult
from mmagri.studies.schema import list_shipped_studies, read_study


def test_quick_profile_unifies_yolo_recipes_and_keeps_rtdetr_optimizer():
    names = 'esppd_s_300e', 'yolov3_300e', 'rtdetr_r18_300e'
    esppd, yolo, detr = (load_profile_config(name, 'quick', {}) for name in names)
    for key in ('optimizer', 'schedule', 'augment', 'batch_size'):
        assert getattr(esppd, key) == getattr(yolo, key)
    assert (detr.img_size, detr.epochs, detr.augment) == (256, 10, esppd.augment)
    assert detr.optimizer == load_profile_config('rtdetr_r18_300e', 'paper', {}).optimizer != esppd.optimizer


def test_rows_share_smallest_micro_batch():
    configs = dict.fromkeys('abc', load_config('yolov8_n_300e'))
    probes = dict(a=ProbeResult('float32', 8, 1.0), b=ProbeResult('float32', 4, 1.0))  # the probe of c failed
    assert dict(select_shared_machine(configs, probes)) == dict(precision='float32', micro_batch=4)


def test_shipped_studies_cover_seven_tables_with_shipped_configs():
    studies = [read_study(name) for name in list_shipped_studies() if 'table' in name]
    assert [len(study.rows) for study in studies] == [5, 6, 8, 9, 6, 10, 10]
    assert {row.config for study in studies for row in study.rows} <= set(list_shipped_configs())


@pytest.mark.parametrize('name', ['esppd_table3', 'esppd_table4', 'yolo_ev_table2'])
def test_ablation_rows_share_recipe_and_differ_in_model(name):
    configs = [load_config(row.config) for row in read_study(name).rows]
    assert len({repr(cfg.model) for cfg in configs}) == len(configs)
    assert len({repr([cfg.optimizer, cfg.schedule, cfg.augment, cfg.batch_size, cfg.epochs]) for cfg in configs}) == 1
