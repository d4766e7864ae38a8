import json
from contextlib import closing

import pyogrio
import pyproj
import pytest
import shapely

import mmagri
from mmagri.core.errors import ConfigError
from mmagri.field.spray.clocks import ValveEvent
from mmagri.field.spray.outputs import ValveCommand
from mmagri.field.spray.positions import Pose
from mmagri.field.spray.record import AppliedRecord, repair_record, reserve_record_path
from mmagri.field.spray.rig_file import read_rig
from tests.field.spray.conftest import wait_until
from tests.field.spray.test_controller import ArraySource
from tools.benchmarks.simulated_devices import format_rmc

TO_METERS = pyproj.Transformer.from_crs('OGC:CRS84', '+proj=aeqd +lat_0=52 +lon_0=13 +datum=WGS84')


def read_polygons(document):
    polygons = [shapely.geometry.shape(feature['geometry']) for feature in document['features']]
    return shapely.transform(polygons, TO_METERS.transform, interleaved=False)


def add_pulse(record, nozzle, open_s, close_s):
    for time_s, action in (open_s, 'open'), (close_s, 'close'):
        record.add_event(ValveEvent(time_s, [ValveCommand(time_s, nozzle, action, 'target')], time_s, 1.0))


def get_eastward_pose(time_s, speed_m_s):
    return Pose(52, 13, course_deg=90).translate(0, time_s) if time_s < 50 else None


def test_replay_records_the_ground_under_the_target(rig, scripted, tmp_path):
    (tmp_path / 'drive.nmea').write_bytes(b''.join(format_rmc(36_000 + time_s, 1, time_s) for time_s in range(3)))
    rig['record'] = {'antenna_m': [0.5, 2.0], 'rate_l_ha': 200, 'directory': str(tmp_path / 'unused')}
    model, path = scripted([[(34, 30, 35, 34, 1)]]), tmp_path / 'applied.geojson'  # 0.76 to 0.84 m ahead, in lane 6
    options = dict(target='weed', speed=tmp_path / 'drive.nmea', record=path)
    result = mmagri.spray(model, ArraySource(), rig, **options)
    document = json.loads(path.read_text())
    (polygon,) = read_polygons(document)
    assert polygon.bounds == pytest.approx((0 - 0.5, 0.73 - 2, 0.1 - 0.5, 0.87 - 2), abs=0.002)
    assert polygon.exterior.is_ccw and pyogrio.read_info(path)['features'] == 1
    assert document['features'][0]['properties']['time_utc'].startswith('2026-06-01T10:00:00.7')
    covered_m2 = 1.2 * result.distance_m
    assert document['totals'] == result.applied and document['status'] == 'finished'
    assert [result.applied[key] for key in ('sprayed_m2', 'chemical_saved', 'litres')] == pytest.approx(
        [0.014, 1 - 0.014 / covered_m2, 0.014 * 0.02], abs=1e-4
    )
    assert not (tmp_path / 'unused').exists()
    with pytest.raises(ConfigError, match='exists'):
        mmagri.spray(model, ArraySource(), rig, **options)


def test_record_requires_positions(rig, scripted, tmp_path):
    with pytest.raises(ConfigError, match='NMEA log'):
        mmagri.spray(scripted([]), ArraySource(), rig, target='weed', record=tmp_path / 'applied.geojson')


def test_long_pulse_is_split_and_a_pulse_without_a_fix_still_counts(rig, tmp_path):
    with closing(AppliedRecord(tmp_path / 'applied.geojson', read_rig(rig), get_eastward_pose)) as record:
        record.add_event(ValveEvent(0, [ValveCommand(0, 0, 'open', 'target')], 0, 1.0))
        record.add_event(ValveEvent(12, [], 12, 1.0))
        record.add_event(ValveEvent(20, [ValveCommand(20, 0, 'close', 'no speed')], 20, None))
        add_pulse(record, 1, 60, 61.01)
    document, totals = json.loads(record.path.read_text()), record.get_totals()
    assert document['features'].pop()['geometry'] is None
    assert shapely.union_all(read_polygons(document)).bounds == pytest.approx((0.06, 0.5, 20.05, 0.6), abs=0.002)
    assert (totals.pulses, totals.pulses_without_position, totals.sprayed_m2) == (2, 1, pytest.approx(2.099))


def test_record_cut_at_any_byte_is_repaired_with_its_complete_features(rig, tmp_path, monkeypatch):
    monkeypatch.setattr('os.fsync', lambda descriptor: None)
    with closing(AppliedRecord(tmp_path / 'applied.geojson', read_rig(rig), get_eastward_pose)) as record:
        for index in range(3):
            add_pulse(record, index, index, index + 0.11)
        wait_until(lambda: b'"pulses": 3' in record.path.read_bytes())
        content = record.path.read_bytes()
    assert json.loads(content)['status'] == 'running'
    for length in range(content.index(b'\n') + 1, len(content) + 1, 7):
        record.path.write_bytes(content[:length] + bytes(length % 2 * 50))  # a file system may leave zeros
        repair_record(record.path)
        document, expected_count = json.loads(record.path.read_bytes()), min(3, content[:length].count(b'\n') - 1)
        assert (len(document['features']), document['status']) == (expected_count, 'interrupted')
        assert document['totals']['sprayed_m2'] == pytest.approx(0.01 * expected_count)


def test_next_run_repairs_the_directory_and_excludes_a_concurrent_run(rig, tmp_path):
    with reserve_record_path(tmp_path) as path:
        with closing(AppliedRecord(path, read_rig(rig), get_eastward_pose)) as record:
            add_pulse(record, 0, 0, 1)
        with pytest.raises(ConfigError, match='Another run'), reserve_record_path(tmp_path):
            pass
    path.write_bytes(path.read_bytes()[:-40])
    with reserve_record_path(tmp_path) as next_path:
        assert not next_path.exists() and json.loads(path.read_bytes())['totals']['pulses'] == 1


def test_finished_record_with_crlf_line_endings_is_not_repaired(rig, tmp_path):
    with closing(AppliedRecord(tmp_path / 'applied.geojson', read_rig(rig), get_eastward_pose)) as record:
        add_pulse(record, 0, 0, 1)
    record.path.write_bytes(content := record.path.read_bytes().replace(b'\n', b'\r\n'))
    repair_record(record.path)
    assert record.path.read_bytes() == content
