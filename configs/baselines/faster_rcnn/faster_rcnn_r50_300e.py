# The ESPPD-YOLO paper's Faster R-CNN. Its stem, first stage and every BatchNorm are frozen, so it needs ImageNet
# weights: training DOWNLOADS timm's resnet50.a1_in1k (100 MB) from Hugging Face, unless --weights is given.
_base_ = './faster_rcnn_r50_scratch_300e.py'

_pretrained = dict(
    norm_cfg=dict(requires_grad=False), norm_eval=True, init_cfg=dict(type='TimmWeights', name='resnet50.a1_in1k')
)

model = dict(backbone=dict(frozen_stages=1, **_pretrained), roi_head=dict(shared_head=_pretrained))
