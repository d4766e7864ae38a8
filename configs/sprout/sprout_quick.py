# Sprout from scratch, for a run of minutes.
_base_ = [
    '../_base_/models/sprout.py',
    '../_base_/datasets/generated.py',
    '../_base_/recipes/sprout_quick.py',
    '../_base_/default_runtime.py',
]
# Small plants differ in fine detail, which a rare class does not learn at the lower weight.
model = dict(bbox_head=dict(loss_cls=dict(loss_weight=dict(_delete_=True, whole_images=0.5, tiles=2.0))))
img_size = 256
