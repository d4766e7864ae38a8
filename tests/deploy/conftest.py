from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.format import Checkpoint
from mmagri.config.loader import load_config
from mmagri.config.model_expansion import build_model_info, expand_model
from mmagri.config.statistics import DatasetStatistics
from mmagri.evaluation.held_out import build_data_source
from mmagri.io.images import read_image
from mmagri.structures.letterbox import Letterbox
from mmagri.synthetic import load_generated_dataset

DATA = 'generated:train=4,val=1,test=0'


@pytest.fixture(scope='session')
def dataset():
    return load_generated_dataset(DATA)


@pytest.fixture(scope='session')
def save_untrained(dataset, tmp_path_factory):
    """Return a function that saves a config's save_untrained checkpoint, with BatchNorm statistics of real inputs.

    With the initial statistics the activations vanish, the output ignores the image, and any export would pass.
    """

    @cache
    def create(config, size=128, extra_classes=('wéed: [x]',)):
        settings, statistics = (
            load_config(config, {'img_size': size}),
            DatasetStatistics((*dataset.classes, *extra_classes)),
        )
        model_cfg = expand_model(settings, statistics)
        torch.manual_seed(0)
        model = build_model_from_cfg(model_cfg).eval()
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.train().momentum = 1.0
                module.weight.data.fill_(0.3)  # at 1, a deep random network magnifies rounding errors
                module.bias.data.normal_(0.5, 0.1)
            elif isinstance(module, torch.nn.Conv2d) and 'ssd' in config:  # it has no BatchNorm
                torch.nn.init.kaiming_normal_(module.weight)
                module.weight.data *= 0.8
        if 'yolov6' in config:  # nothing else keeps its distances positive
            for layer in model.bbox_head.head_module.reg_preds:
                layer.bias.data += 3
        images = [read_image(image.path) for image in dataset.images[: 1 if 'ssd' in config else None]]
        inputs = np.stack([Letterbox.fit(image.shape, (size, size)).apply(image) for image in images])
        with torch.no_grad():
            model(model.data_preprocessor({'inputs': torch.from_numpy(inputs).permute(0, 3, 1, 2)})['inputs'])
        info = replace(build_model_info(settings, statistics), data=build_data_source(dataset), score_threshold=0.1)
        path = tmp_path_factory.mktemp(config) / 'model.pth'
        Checkpoint(info, model_cfg, model.state_dict()).save(path)
        return path

    return create
