title: 'YOLO-EV, Table 3: three scales'
published_on: Pascal VOC 2012
paper:
  options: {batch_size: 40}
rows:
  - {name: YOLOv8s, config: yolo_ev_yolov8s_300e_voc, published: {mAP50: 70.7}}
  - {name: YOLO-EV, config: yolo_ev_s_300e_voc, published: {mAP50: 73.4}}
  - {name: YOLOv8n, config: yolov8_n_300e, published: {mAP50: 67.7}}
  - {name: YOLOv8n-EV, config: yolo_ev_n_300e_voc, published: {mAP50: 69.8}}
  - {name: YOLOv8m, config: yolov8_m_300e, published: {mAP50: 73.6}}
  - {name: YOLOv8m-EV, config: yolo_ev_m_300e_voc, published: {mAP50: 75.3}}
claims:
  - {says: The changes help at scale n, row: YOLOv8n-EV, over: YOLOv8n, metric: mAP50}
  - {says: They help at scale s, row: YOLO-EV, metric: mAP50}
  - {says: They help at scale m, row: YOLOv8m-EV, over: YOLOv8m, metric: mAP50}
