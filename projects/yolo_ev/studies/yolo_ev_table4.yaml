title: 'YOLO-EV, Table 4: against other detectors'
published_on: CottonWeedDet12
baseline: YOLOv8s
rows:
  - {name: YOLOv3, config: yolov3_300e, published: {mAP50: 95.3, mAP50_95: 87.0}}
  - {name: YOLOv3-SPP, config: yolov3_spp_300e, published: {mAP50: 94.3, mAP50_95: 87.5}}
  - {name: YOLOv4, config: yolov4_300e, published: {mAP50: 95.2, mAP50_95: 89.5}}
  - {name: YOLOv5L, config: yolov5_l_300e, published: {mAP50: 93.8, mAP50_95: 87.7}}
  - {name: YOLOv6m, config: yolov6_m_300e, published: {mAP50: 93.0, mAP50_95: 88.1}}
  - {name: YOLOv7, config: yolov7_l_300e, published: {mAP50: 92.8, mAP50_95: 86.5}}
  - {name: YOLOv7x, config: yolov7_x_300e, published: {mAP50: 93.8, mAP50_95: 89.1}}
  - {name: RT-DETR, config: rtdetr_r18_300e, published: {mAP50: 91.2, mAP50_95: 85.0}}
  - {name: YOLOv8s, config: yolov8_s_300e, published: {mAP50: 94.5, mAP50_95: 88.8}}
  - {name: YOLO-EV, config: yolo_ev_s_300e_cottonweeddet12, published: {mAP50: 95.7, mAP50_95: 89.8}}
claims:
  - {says: YOLO-EV beats YOLOv8s, row: YOLO-EV, metric: mAP50}
  - {says: 'It beats YOLOv3, the best of the others', row: YOLO-EV, over: YOLOv3, metric: mAP50}
