# Sprout on a timm backbone with ImageNet weights, for a run of minutes. Set `name` for another network.
_base_ = './sprout_quick.py'

epochs = 20
optimizer = dict(lr=0.002, weight_decay=0.05)  # low weight decay preserves the ImageNet weights

model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmBackbone',
        name='mobilenetv4_conv_small.e2400_r224_in1k',
        pretrained=True,
        out_channels=_base_.model.neck.in_channels,
    )
)
