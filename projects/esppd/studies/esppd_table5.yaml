title: 'ESPPD-YOLO, Table 5: against other detectors'
published_on: the paper's sweet potato images, which are not public
baseline: YOLOv8s
quick:
  skip: {Faster R-CNN: too slow on a CPU., SSD: too slow on a CPU.}
rows:
  - {name: Faster R-CNN, config: faster_rcnn_r50_300e, published: {mAP50: 89.3, mAP50_95: 56.1}}
  - {name: SSD, config: ssd_vgg16_300e, published: {mAP50: 91.9, mAP50_95: 60.7}}
  - {name: YOLOv5s, config: yolov5_s_300e, published: {mAP50: 95.8, mAP50_95: 74.7}}
  - {name: YOLOv7, config: yolov7_l_300e, published: {mAP50: 96.2, mAP50_95: 74.2}}
  - {name: YOLOv8s, config: esppd_yolov8s_300e, published: {mAP50: 95.4, mAP50_95: 77.1}}
  - {name: YOLOv9s, config: yolov9_s_300e, published: {mAP50: 95.8, mAP50_95: 78.7}}
  - {name: YOLOv10s, config: yolov10_s_300e, published: {mAP50: 95.3, mAP50_95: 76.9}}
  - {name: ESPPD-YOLO, config: esppd_s_300e, published: {mAP50: 96.3, mAP50_95: 80.6}}
claims:
  - {says: ESPPD-YOLO beats Faster R-CNN, row: ESPPD-YOLO, over: Faster R-CNN}
  - {says: ESPPD-YOLO beats SSD, row: ESPPD-YOLO, over: SSD}
  - {says: ESPPD-YOLO beats YOLOv5s, row: ESPPD-YOLO, over: YOLOv5s}
  - {says: ESPPD-YOLO beats YOLOv7, row: ESPPD-YOLO, over: YOLOv7}
  - {says: ESPPD-YOLO beats YOLOv8s, row: ESPPD-YOLO, over: YOLOv8s}
  - {says: ESPPD-YOLO beats YOLOv9s, row: ESPPD-YOLO, over: YOLOv9s}
  - {says: ESPPD-YOLO beats YOLOv10s, row: ESPPD-YOLO, over: YOLOv10s}
