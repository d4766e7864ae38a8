# What the benchmark runs. suite.py describes each key.
datasets:
  cropweed:
    data: cropweed/scenes.yaml
    peers:
      - {model: yolo11n, img_size: 256}
      - {model: yolo26n, img_size: 256}
  soy_weeds:
    data: soy_weeds/data.yaml
    peers:
      - {model: yolo11n, img_size: 256}
      - {model: yolo11n, img_size: 512}
      - {model: yolo26n, img_size: 256}
  weed_seedlings:
    data: weed_seedlings/data.yaml
    score_class: weed  # most crop plants are unlabeled
    peers:
      - {model: yolo11n, img_size: 384}
      - {model: yolo11n, img_size: 640}
  sticky_traps:
    data: sticky_traps/data.yaml
    peers:
      # About ten epochs fit, which the default warm-up of 3 epochs and 10 final epochs without mosaic do not suit.
      - {model: yolo11n, img_size: 320, tile_size: 320, settings: {warmup_epochs: 1, close_mosaic: 2}}

peer_minutes: 30
peer_settings:
  val: false  # validating each epoch would count against its time
  nbs: 16  # one step per batch: given a time limit, it accumulates four batches however short the run is
  epochs: 25  # overridden by the time limit; with nbs, it keeps the default choice of optimizer

runs:
  default: {config: sprout_quick, seeds: [0, 1]}
  6min: {config: sprout_quick, seeds: [0], arguments: [--time-budget=6m]}

formats:
  ONNX: {format: onnx}
  NCNN: {format: ncnn}
  OpenVINO: {format: openvino}
  OpenVINO BF16: {format: openvino, bf16: true}
  OpenVINO INT8: {format: openvino, int8: true}

reference_dataset: cropweed

cold_start: {config: sprout_quick, image_count: 1000, width: 5472, height: 3648}

long_runs:
  img_size: 128
  epochs: 100
  seeds: [0]
  configs: [yolov8_s_300e, esppd_s_300e, yolo_ev_s_300e]
  peer_models: {yolov8s: yolov8_s_300e}

gpu:
  pairs: {yolo11n: sprout_300e, yolov8s: yolov8_s_300e}
  img_sizes: [256, 640]
  timed_epochs: 3

few_labels:
  image_count: 50
  draws: [0, 1, 2]
  runs:
    scratch: {config: sprout_quick, datasets: [cropweed, soy_weeds]}
    unlabeled: {config: sprout_quick, unlabeled: true, datasets: [cropweed, soy_weeds]}
    # The field weights were trained on the other datasets.
    field: {config: sprout_field_quick, datasets: [cropweed]}
    distilled: {config: sprout_quick, teacher: field, datasets: [cropweed]}
