"""Every family overfits two training images to mAP50 0.9. An untrained model scores near zero."""

import time

import pytest

import mmagri
from mmagri.config.loader import load_config
from mmagri.config.nested_dicts import flatten_dict

# By config: the input size, the optimizer steps, and AdamW's learning rate.
RUNS = {
    'sprout_300e': (160, 120, 0.002),
    'esppd_s_300e': (160, 120, 0.002),
    'yolo_ev_s_300e': (128, 120, 0.002),
    'yolov3_300e': (128, 100, 0.001),
    'yolov3_spp_300e': (128, 100, 0.001),
    'yolov4_300e': (128, 160, 0.001),
    'yolov5_s_300e': (128, 160, 0.002),
    'yolov6_m_300e': (128, 120, 0.002),
    'yolov7_l_300e': (128, 160, 0.002),
    'yolov8_s_300e': (160, 120, 0.002),
    'yolov9_s_300e': (128, 120, 0.002),
    'yolov10_s_300e': (128, 120, 0.002),
    'ssd_vgg16_300e': (260, 100, 0.0002),
    'faster_rcnn_r50_scratch_300e': (160, 150, 0.0003),
    'rtdetr_r18_300e': (128, 150, 0.0003),
}


@pytest.mark.slow
@pytest.mark.parametrize('name', RUNS)
def test_family_overfits_two_images(name, create_two_image_dataset, low_cost_roi_options, work_dir, capsys):
    size, steps, learning_rate = RUNS[name]
    options = {
        'optimizer': dict(_delete_=True, type='AdamW', lr=learning_rate, weight_decay=0.0),
        'augment': dict(_delete_=True),
        'schedule.warmup_epochs': 0.2,
        'schedule.decay': 'cosine',
        'schedule.final_lr_ratio': 0.01,
    }
    # At a momentum of 0.03, BatchNorm's statistics would take longer to converge than the weights do.
    options |= {key: 0.2 for key, _ in flatten_dict(load_config(name).to_dict()) if key.endswith('norm_cfg.momentum')}
    if name.startswith('faster_rcnn'):
        options |= low_cost_roi_options
    if name.startswith('yolov6'):
        options['model.train_cfg.initial_epoch'] = 1  # one epoch with each assigner

    data, start = create_two_image_dataset(copies=steps // 2, size=size), time.process_time()
    result = mmagri.train(
        name, data=data, epochs=2, img_size=size, batch_size=2, work_dir=work_dir, cfg_options=options
    )

    cost_summary = f'{steps} steps at {size} px, {time.process_time() - start:.0f} s of CPU time'
    with capsys.disabled():
        print(f'\n{name}: mAP50 {result["mAP50"]:.3f}, mAP50-95 {result["mAP50_95"]:.3f}, {cost_summary}')
    assert result['mAP50'] >= 0.9
