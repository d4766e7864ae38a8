title: 'YOLO-EV, Table 2: ablation'
published_on: Pascal VOC 2012
rows:
  - {name: YOLOv8s, config: yolo_ev_yolov8s_300e_voc, published: {mAP50: 70.7}}
  - {name: WIoU, config: yolo_ev_wiou_300e_voc, published: {mAP50: 71.1}}
  - {name: WIoU + MGEFA, config: yolo_ev_wiou_mgefa_300e_voc, published: {mAP50: 71.2}}
  - {name: WIoU + P6, config: yolo_ev_wiou_p6_300e_voc, published: {mAP50: 73.0}}
  - {name: WIoU + LSKA, config: yolo_ev_wiou_lska_300e_voc, published: {mAP50: 71.6}}
  - {name: WIoU + MGEFA + P6, config: yolo_ev_wiou_mgefa_p6_300e_voc, published: {mAP50: 72.8}}
  - {name: WIoU + P6 + LSKA, config: yolo_ev_wiou_p6_lska_300e_voc, published: {mAP50: 73.2}}
  - {name: WIoU + MGEFA + LSKA, config: yolo_ev_wiou_mgefa_lska_300e_voc, published: {mAP50: 71.7}}
  - {name: YOLO-EV, config: yolo_ev_s_300e_voc, published: {mAP50: 73.4}}
claims:
  - {says: Wise-IoU improves YOLOv8s, row: WIoU, metric: mAP50}
  - {says: MGEFA adds to Wise-IoU, row: WIoU + MGEFA, over: WIoU, metric: mAP50}
  - {says: P6 adds to Wise-IoU, row: WIoU + P6, over: WIoU, metric: mAP50}
  - {says: LSKA adds to Wise-IoU, row: WIoU + LSKA, over: WIoU, metric: mAP50}
  - {says: MGEFA adds to the other three, row: YOLO-EV, over: WIoU + P6 + LSKA, metric: mAP50}
  - {says: The full model beats YOLOv8s, row: YOLO-EV, metric: mAP50}
