# YOLOv8's recipe, on which both papers build.
epochs = 300
batch_size = 16

optimizer = dict(type='SGD', lr=0.01, momentum=0.937, nesterov=True, weight_decay=0.0005)
schedule = dict(warmup_epochs=3, decay='linear', final_lr_ratio=0.01, max_grad_norm=10.0, ema_decay=0.9999)
augment = dict(mosaic=1.0, plain_epochs=10, scale=0.5, shift=0.1, hsv=(0.015, 0.7, 0.4), flip_horizontal=0.5)
