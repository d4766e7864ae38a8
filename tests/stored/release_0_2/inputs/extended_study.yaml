data: generated:train=16,val=4,test=0
profile: quick
seeds: 1
options: {img_size: 96, batch_size: 4, optimizer.lr: 0.02, schedule.val_interval: 10}
spray: {target: [crop], nozzles: 4}
rows:
  - {name: scratch, config: narrow_sprout.py, options: {epochs: 30}}
  - {name: fine-tuned, config: narrow_sprout.py, weights: ../finished/model.pth, options: {epochs: 5}}
  - {name: longer, config: narrow_sprout.py, options: {epochs: 40}}
claims:
  - {says: Fine-tuning helps, row: fine-tuned}
