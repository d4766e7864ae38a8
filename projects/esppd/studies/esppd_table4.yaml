title: 'ESPPD-YOLO, Table 4: ablation'
published_on: the paper's sweet potato images, which are not public
rows:
  - {name: YOLOv8s, config: esppd_yolov8s_300e, published: {mAP50: 95.4, mAP50_95: 77.1}}
  - {name: EMCA, config: esppd_emca_300e, published: {mAP50: 96.2, mAP50_95: 79.6}}
  - {name: EFFF, config: esppd_efff_300e, published: {mAP50: 95.9, mAP50_95: 77.5}}
  - {name: IFIoU, config: esppd_ifiou_300e, published: {mAP50: 95.4, mAP50_95: 77.3}}
  - {name: EMCA + EFFF, config: esppd_emca_efff_300e, published: {mAP50: 96.3, mAP50_95: 80.1}}
  - {name: EMCA + EFFF + IFIoU, config: esppd_s_300e, published: {mAP50: 96.3, mAP50_95: 80.6}}
claims:
  - {says: EMCA improves YOLOv8s, row: EMCA}
  - {says: EFFF improves YOLOv8s, row: EFFF}
  - {says: IFIoU improves YOLOv8s, row: IFIoU}
  - {says: EFFF adds to EMCA, row: EMCA + EFFF, over: EMCA}
  - {says: IFIoU adds to EMCA + EFFF, row: EMCA + EFFF + IFIoU, over: EMCA + EFFF}
  - {says: The full model beats YOLOv8s, row: EMCA + EFFF + IFIoU}
