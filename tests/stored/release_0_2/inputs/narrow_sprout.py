# A Sprout with few channels, so that its files are small. Muon updates only kernels of at least 16 channels.
_base_ = 'mmagri::sprout/sprout_quick.py'

_levels = [16, 8, 8]

data = 'generated:train=16,val=4,test=4'
img_size = 96
epochs = 40
batch_size = 4
optimizer = dict(lr=0.02, weight_decay=0.05)
schedule = dict(val_interval=10)
machine = dict(device='cpu', precision='float32')

model = dict(
    backbone=dict(widths=[8, 16, 8, 8]),
    neck=dict(in_channels=_levels, out_channels=_levels),
    bbox_head=dict(head_module=dict(in_channels=_levels)),
)
