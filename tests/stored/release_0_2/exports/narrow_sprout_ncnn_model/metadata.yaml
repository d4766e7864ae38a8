task: detect
stride: 32
batch: 1
imgsz:
- 96
- 96
names:
  0: crop
mmagri:
  format_version: 1
  info:
    name: narrow_sprout
    classes:
    - crop
    input_size:
    - 96
    - 96
    stride: 32
    centred: true
    score_threshold: 0.3503485471010208
    max_detections: 300
    data:
      source: generated:train=16,val=4,test=4
      format: yolo
      held_out: null
    min_size: 64
  selection:
    multi_label: true
    candidates: 30000
    nms_iou: 0.7
    class_agnostic: false
  checksums:
    model.ncnn.param: 400765958
    model.ncnn.bin: 2907453839
  bf16: false
