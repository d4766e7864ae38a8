import base64
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from mmagri.evaluation.metrics import evaluate_detections
from mmagri.io.images import write_image
from mmagri.reports.run_report import list_dataset_warnings, write_run_report
from mmagri.reports.summary import score_and_report
from mmagri.structures.dataset import Dataset, Problem
from tests.evaluation.builders import CLASSES, build_image, sample_detections, sample_images

MARKUP_CLASSES = ('<script>$\\frac$', '_杂草 & co')


@pytest.mark.filterwarnings('error')
def test_report_is_self_contained_and_escapes_user_text(tmp_path):
    rng = np.random.default_rng(0)
    images = sample_images(rng, 6, root=tmp_path)
    for image in images:
        write_image(image.path, np.zeros((300, 400, 3), np.uint8))
    problems = (Problem('duplicate_box', '<i>.txt', 'line 2 repeats line 1'),)
    dataset = Dataset('generated', 'yolo', MARKUP_CLASSES, tuple(images), problems, generated=True)
    predictions = [replace(sample_detections(rng, image), classes=MARKUP_CLASSES) for image in images]
    evaluation = evaluate_detections(images, MARKUP_CLASSES, predictions)
    history = [dict(epoch=1, loss=3.0, loss_cls=2.0), dict(epoch=2, loss=2.0, loss_cls=1.0, mAP50=0.5, mAP50_95=0.2)]

    result = score_and_report(dataset, 'val', predictions, '<b>', threshold=(None, 'evaluated'))
    result['diagnosis'] = 'Collapsed <i>'

    path = write_run_report(tmp_path / 'run', '<b>', dataset, result, predictions, evaluation, history)

    html = path.read_text('utf-8')
    assert not re.search('<(script|b|i)>', html)
    for text in (
        '&lt;script&gt;',
        '杂草',
        '&lt;i&gt;.txt',
        'The data is generated',
        'Collapsed &lt;i&gt;',
        f'{evaluation.mAP50:.3f}',
    ):
        assert text in html
    urls = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert len(urls) == len(list((tmp_path / 'run').glob('p*/*'))) == 5
    for url in urls:
        assert cv2.imdecode(np.frombuffer(base64.b64decode(url.partition('base64,')[2]), np.uint8), 1).std() > 5


def test_warnings_count_only_leaks_in_evaluated_split():
    split_by_name = dict(a='train', b='val', c='val', d='test')
    images = tuple(replace(build_image([], name=name), split=split) for name, split in split_by_name.items())
    dataset = Dataset('/field', 'yolo', CLASSES, images, leaked_images=('b',))
    assert list_dataset_warnings(dataset, 'val')[0].startswith('1 of the 2 evaluated images have a near-duplicate')
    assert list_dataset_warnings(dataset, 'test') == []
    assert list_dataset_warnings(dataset, 'all')[0].startswith('1 of the 4 evaluated images are training images')
