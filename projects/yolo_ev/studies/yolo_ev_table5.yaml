title: 'YOLO-EV, Table 5: against other detectors on a second dataset'
published_on: a random split of CropWeed, in which most validation images have a near-duplicate in train
baseline: YOLOv8s
rows:
  - {name: YOLOv3, config: yolov3_300e, published: {mAP50: 80.3, mAP50_95: 50.4}}
  - {name: YOLOv3-SPP, config: yolov3_spp_300e, published: {mAP50: 83.6, mAP50_95: 56.3}}
  - {name: YOLOv4, config: yolov4_300e, published: {mAP50: 82.4, mAP50_95: 56.9}}
  - {name: YOLOv5L, config: yolov5_l_300e, published: {mAP50: 81.4, mAP50_95: 51.4}}
  - {name: YOLOv6m, config: yolov6_m_300e, published: {mAP50: 85.7, mAP50_95: 59.4}}
  - {name: YOLOv7, config: yolov7_l_300e, published: {mAP50: 81.8, mAP50_95: 49.1}}
  - {name: YOLOv7x, config: yolov7_x_300e, published: {mAP50: 82.8, mAP50_95: 52.5}}
  - {name: RT-DETR, config: rtdetr_r18_300e, published: {mAP50: 83.7, mAP50_95: 57.6}}
  - {name: YOLOv8s, config: yolov8_s_300e, published: {mAP50: 87.2, mAP50_95: 60.1}}
  - {name: YOLO-EV, config: yolo_ev_s_300e_cropweed, published: {mAP50: 88.2, mAP50_95: 60.4}}
claims:
  - {says: YOLO-EV beats YOLOv8s, row: YOLO-EV, metric: mAP50}
  - {says: 'It beats YOLOv6m, the best of the others', row: YOLO-EV, over: YOLOv6m, metric: mAP50}
