import csv

import rasterio

from mmagri.cli import main
from mmagri.field.spray.rig_file import read_rig


def test_gt_boxes_contain_green_pixels_of_the_mosaic(tmp_path):
    assert main(['generate', '--out', str(tmp_path), '--drive', '0', '--mosaic', '2200']) == 0
    crop = [row for row in csv.reader((tmp_path / 'mosaic_truth.csv').read_text().splitlines()) if row[0] == 'crop']
    assert len(crop) > 100 and read_rig(tmp_path / 'rig.yaml').nozzles.count == 12
    with rasterio.open(tmp_path / 'mosaic.tif') as file:
        for row in crop:
            red, green, _ = file.read(window=file.window(*map(float, row[1:])))
            assert (green > red).mean() > 0.25
