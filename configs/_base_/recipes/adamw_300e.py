# For networks that YOLO's recipe does not suit: transformers, and those whose BatchNorm is frozen or absent.
epochs = 300
batch_size = 16

optimizer = dict(type='AdamW', lr=0.0001, weight_decay=0.05)
schedule = dict(warmup_epochs=3, decay='cosine', final_lr_ratio=0.01, max_grad_norm=35.0, ema_decay=0.9999)
augment = dict(scale=0.5, shift=0.1, hsv=(0.015, 0.5, 0.3), flip_horizontal=0.5)
