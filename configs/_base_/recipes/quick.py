# For a run of minutes.
epochs = 'auto'
tile_size = 'auto'
plan = dict(min_epochs=10, max_steps=1300)
batch_size = 8

optimizer = dict(type='AdamW', lr=0.002, weight_decay=0.01)
schedule = dict(warmup_epochs=0.5, decay='linear', final_lr_ratio=0.02, max_grad_norm=10.0, ema_decay=0.9999)
augment = dict(scale=0.3, shift=0.1, hsv=(0.015, 0.4, 0.3), flip_horizontal=0.5, flip_vertical=0.5)
