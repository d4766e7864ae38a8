# For a run of minutes on top-down images, which have no preferred orientation.
epochs = 'auto'
tile_size = 'auto'
plan = dict(min_epochs=60, max_steps=6000)
batch_size = 16

optimizer = dict(type='MuonAdamW', lr=0.004, weight_decay=0.4)
schedule = dict(
    warmup_epochs=1, decay='linear', final_lr_ratio=0.02, max_grad_norm=10.0, ema_decay=0.9999, val_interval=15
)
augment = dict(
    scale=dict(whole_images=0.4, few_boxes=0.6),  # few boxes do not cover the range of plant sizes
    shift=0.1,
    hsv=(0.015, 0.4, 0.3),
    flip_horizontal=0.5,
    flip_vertical=0.5,
    flip_diagonal=0.5,
)
