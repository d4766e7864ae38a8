# Sprout from weights that were trained on field images. README.md credits their data.
_base_ = './sprout_quick.py'

load_from = 'mmagri::sprout/sprout_field.pth'
plan = dict(min_epochs=30, max_steps=3000)
