# Run it twice, with --data on a random split and on one that assigns each scene to one split. The difference
# estimates the effect of the leak, up to the sampling noise of two different sets of evaluated images.
title: What a leaking split is worth
rows:
  - {name: YOLOv8s, config: yolov8_s_300e}
