# CottonWeedDet12 (Dang et al. 2023): 5,648 images of 12 weeds, with no split. Take its license as non-commercial.
data = 'data/CottonWeedDet12'
default_data = dict(
    num_classes=12,
    where='Unpack the archive (28 GB) from https://zenodo.org/records/7535814 into data/. Its two sets of labels '
    'differ a little, so add --format via, the one that names the classes.',
)
