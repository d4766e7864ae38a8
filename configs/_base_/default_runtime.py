runner_type = 'AgriRunner'
default_scope = 'mmyolo'

img_size = 640
seed = 0

# 'auto' chooses from the machine. docs/configs.md lists the other values.
machine = dict(device='auto', precision='auto', micro_batch='auto', workers='auto', threads='auto')
