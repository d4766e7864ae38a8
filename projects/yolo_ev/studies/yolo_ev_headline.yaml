# The two rows of Table 5 that carry its claim, for one GPU. Validating less often changes no weight.
title: 'YOLO-EV against YOLOv8s: two rows of Table 5'
published_on: a random split of CropWeed, in which most validation images have a near-duplicate in train
paper:
  options: {schedule.val_interval: 20}
rows:
  - {name: YOLOv8s, config: yolov8_s_300e, published: {mAP50: 87.2, mAP50_95: 60.1}}
  - {name: YOLO-EV, config: yolo_ev_s_300e_cropweed, published: {mAP50: 88.2, mAP50_95: 60.4}}
claims:
  - {says: YOLO-EV beats YOLOv8s, row: YOLO-EV, metric: mAP50}
