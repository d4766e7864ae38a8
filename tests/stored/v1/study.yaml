data: generated:train=16,val=4,test=0
profile: quick
seeds: 2
options: {img_size: 96, batch_size: 4, optimizer.lr: 0.02, schedule.val_interval: 10, machine.precision: float32}
spray: {target: [crop], nozzles: 4}
rows:
  - {name: short, config: thin.py, options: {epochs: 8}}
  - {name: long, config: thin.py, options: {epochs: 40}}
claims:
  - {says: Longer training helps, row: long}
