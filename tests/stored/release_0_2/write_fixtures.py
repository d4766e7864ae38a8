"""The script that wrote the fixtures beside it, with commit 8486369 installed. Never regenerate them.

    OMP_NUM_THREADS=1 python write_fixtures.py OUTPUT_DIRECTORY

It imports that commit's internal modules, so it does not run on later releases. Work dirs store absolute paths, so
``OUTPUT_DIRECTORY`` must be a new path that names no user or host. The fixtures are written to its ``fixtures/``.
"""

import json
import lzma
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch

import mmagri
from mmagri.engine.allowed_parts import safe_description
from mmagri.engine.building import build_described
from mmagri.engine.checkpoint import load_checkpoint
from mmagri.engine.config import load_config, shipped_configs
from mmagri.engine.expansion import DataFacts, expand_model
from mmagri.engine.optimizer import DecayingWeightsConstructor
from mmagri.labels.generated import generated_set
from mmagri.studies.runs import profiled_config, settings_digest

IMAGE_SIZE = 128
REMAINING_EPOCHS = 3
TIMEOUT_S = 600
FIXTURE_NAMES = ('dataset', 'finished', 'interrupted_muon', 'interrupted_sgd', 'exports', 'study')
# MMEngine's logs name the machine. No command reads the HTML reports and their images, which take megabytes.
EXCLUDED_PATTERNS = ('20??????_??????', '.*', 'plots', 'pictures', 'report.html', 'samples.jpg')


def write_dataset(directory: Path) -> None:
    """Write 20 downscaled synthetic images in YOLO format, with no split."""
    for name in ('images', 'labels'):
        (directory / name).mkdir(parents=True)
    (directory / 'classes.txt').write_text('crop\n')
    for index, image in enumerate(generated_set('generated:train=20,val=0,test=0,seed=1').images):
        pixels = cv2.resize(cv2.imread(str(image.path)), (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(directory / f'images/{index:02}.jpg'), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
        top_left, bottom_right = np.split(image.boxes_xyxy / image.width, 2, axis=1)
        boxes_cxcywh = np.c_[(top_left + bottom_right) / 2, bottom_right - top_left]
        np.savetxt(directory / f'labels/{index:02}.txt', boxes_cxcywh, '0 %.4f %.4f %.4f %.4f')


def run_until_epoch(arguments: list[str], history_pattern: str, epoch: int) -> Path:
    """Run a command, send it SIGKILL once a ``history.json`` has ``epoch`` rows, and return that work dir."""
    previous_paths = set(Path().glob(history_pattern))
    deadline = time.monotonic() + TIMEOUT_S
    with subprocess.Popen([sys.executable, '-m', 'mmagri', *arguments], start_new_session=True) as process:
        while process.poll() is None:
            paths = set(Path().glob(history_pattern)) - previous_paths
            matches = [path for path in paths if len(json.loads(path.read_bytes())) >= epoch]
            if matches or time.monotonic() > deadline:
                os.killpg(process.pid, signal.SIGKILL)
                if matches:
                    return matches[0].parent
            time.sleep(0.01)
    raise RuntimeError(f'mmagri {" ".join(arguments)} did not reach epoch {epoch}.')


def record_scores(result: dict) -> dict:
    return {key: result[key] for key in ('mAP50', 'mAP50_95', 'precision', 'recall', 'split', 'images')}


def record_model(path: str, data: str | None = None) -> dict:
    """Record a model's metadata, scores and detections in ``dataset/images/00.jpg``."""
    model = mmagri.load_model(path)
    # Put the threshold in the widest gap between scores, so that rounding errors cannot change the detection count.
    scores = model('dataset/images/00.jpg', 0.0).scores[4:12]
    index = np.argmax(-np.diff(scores))
    min_score = float(scores[index : index + 2].mean())
    detections = model('dataset/images/00.jpg', min_score)
    return dict(
        info=model.info.to_plain(),
        scores=record_scores(mmagri.test(path, data)),
        min_score=min_score,
        detections=dict(
            names=detections.names,
            scores=detections.scores.astype(float).round(6).tolist(),
            boxes_xyxy=detections.boxes_xyxy.astype(float).round(3).tolist(),
        ),
    )


def record_resume(work_dir: str, config: str, data: str | None) -> dict:
    """Resume a copy of an interrupted run, and record its result."""
    checkpoint = load_checkpoint(f'{work_dir}/last.pth')
    model = checkpoint.build()
    name_by_parameter = {parameter: name for name, parameter in model.named_parameters()}
    optimizer = DecayingWeightsConstructor(dict(optimizer=load_config(config).optimizer.to_dict()))(model).optimizer
    copy = shutil.copytree(work_dir, Path('resumed', work_dir))
    result = mmagri.train(config, data, work_dir=copy, resume=True)
    first_key, first_kernel = next(iter(load_checkpoint(copy).state_dict.items()))
    return dict(
        stored_epoch=checkpoint.epoch,
        # The optimizer's state is stored by index. These are the parameters that the indices refer to.
        parameter_names=[name_by_parameter[value] for group in optimizer.param_groups for value in group['params']],
        scores=record_scores(result),
        history=json.loads((copy / 'history.json').read_bytes())[checkpoint.epoch :],
        ema_weights={first_key: first_kernel.flatten().double().round(decimals=6).tolist()},
    )


def record_configs() -> dict:
    """Record what a checkpoint, a work dir and a study store of each shipped config."""
    dataset_statistics = dict(classes=['crop', 'weed'], box_sizes=[[0.05, 0.08], [0.2, 0.1], [0.4, 0.5]], densest=160)
    facts = DataFacts(('crop', 'weed'), box_sizes=np.array(dataset_statistics['box_sizes']), densest=160)
    records = {}
    for name in shipped_configs():
        cfg = load_config(name)
        model_cfg = safe_description(expand_model(cfg, facts))
        model = build_described(model_cfg)
        records[name] = dict(
            model_cfg=repr(model_cfg),  # JSON would convert its tuples to lists
            shapes={key: list(value.shape) for key, value in model.state_dict().items()},
            parameter_names=[key for key, value in model.named_parameters() if value.requires_grad],
            settings=cfg.to_dict(),
            digests={profile: settings_digest(profiled_config(name, profile, {})) for profile in ('paper', 'quick')},
        )
    return dict(dataset_statistics=dataset_statistics, configs=records)


def write_runs(expected: dict) -> None:
    mmagri.train('inputs/narrow_sprout.py', work_dir='finished')
    expected['models']['finished'] = record_model('finished')
    for work_dir, config, data in (
        ('interrupted_muon', 'inputs/narrow_sprout.py', 'generated:train=16,val=4,test=0'),
        ('interrupted_sgd', 'inputs/narrow_yolov8.py', 'dataset'),
    ):
        arguments = ['train', config, '--data', data, '--work-dir', work_dir]
        run_until_epoch(arguments, f'{work_dir}/history.json', load_config(config).epochs - REMAINING_EPOCHS)
        expected['models'][f'{work_dir}/last.pth'] = record_model(f'{work_dir}/last.pth')
        expected['resumed'][work_dir] = record_resume(work_dir, config, data)


def write_exports(expected: dict) -> None:
    for export_format in ('onnx', 'openvino', 'ncnn'):
        path = f'exports/{Path(mmagri.export("finished", export_format, "exports")["path"]).name}'
        expected['models'][path] = record_model(path)


def write_studies(expected: dict) -> None:
    """Finish a study, then interrupt a second one that shares its runs and has one more row."""
    mmagri.study('inputs/study.yaml', out='study/finished', work_dir='study/runs')
    arguments = ['study', 'inputs/extended_study.yaml', '--out', 'study/interrupted', '--work-dir', 'study/runs']
    work_dir = run_until_epoch(arguments, 'study/runs/*/history.json', 40 - REMAINING_EPOCHS)
    shutil.copytree('study', 'resumed/study')
    mmagri.study('inputs/extended_study.yaml', out='resumed/study/interrupted', work_dir='resumed/study/runs')
    rows = json.loads(Path('resumed/study/interrupted/results.json').read_bytes())['rows']
    expected['resumed_study'] = dict(work_dir=work_dir.as_posix(), runs={row['name']: row['runs'] for row in rows})


def main() -> None:
    output_directory = Path(sys.argv[1]).resolve()
    output_directory.mkdir()
    shutil.copytree(Path(__file__).with_name('inputs'), output_directory / 'inputs')
    os.chdir(output_directory)
    os.environ['MMAGRI_CACHE'] = str(output_directory / 'cache')

    versions = dict(mmagri=mmagri.__version__, python=platform.python_version(), torch=torch.__version__)
    expected = dict(versions=versions, original_directory=str(output_directory), models={}, resumed={})
    write_dataset(Path('dataset'))
    write_runs(expected)
    write_exports(expected)
    write_studies(expected)

    for name in FIXTURE_NAMES:
        shutil.copytree(name, Path('fixtures', name), ignore=shutil.ignore_patterns(*EXCLUDED_PATTERNS))
    Path('fixtures/expected.json').write_text(json.dumps(expected) + '\n')
    Path('fixtures/configs.json.xz').write_bytes(lzma.compress(json.dumps(record_configs()).encode()))


if __name__ == '__main__':
    main()
