title: 'ESPPD-YOLO, Table 3: the gate in the backbone'
published_on: the paper's sweet potato images, which are not public
rows:
  - {name: YOLO-EMO, config: esppd_emo_300e, published: {mAP50: 95.4, mAP50_95: 77.1}}
  - {name: YOLO-EMCBAM, config: esppd_emcbam_300e, published: {mAP50: 95.7, mAP50_95: 78.4}}
  - {name: YOLO-EMSE, config: esppd_emse_300e, published: {mAP50: 95.4, mAP50_95: 78.3}}
  - {name: YOLO-EMEMA, config: esppd_emema_300e, published: {mAP50: 95.7, mAP50_95: 77.8}}
  - {name: YOLO-EMCA, config: esppd_emca_300e, published: {mAP50: 96.2, mAP50_95: 79.6}}
claims:
  - {says: Coordinate Attention improves the plain backbone, row: YOLO-EMCA}
  - {says: It beats CBAM, row: YOLO-EMCA, over: YOLO-EMCBAM}
  - {says: It beats SE, row: YOLO-EMCA, over: YOLO-EMSE}
  - {says: It beats EMA, row: YOLO-EMCA, over: YOLO-EMEMA}
