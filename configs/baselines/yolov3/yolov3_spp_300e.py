# YOLOv3 with spatial pyramid pooling in its neck.
_base_ = './yolov3_300e.py'

model = dict(neck=dict(type='YOLOv3SPPNeck'))
