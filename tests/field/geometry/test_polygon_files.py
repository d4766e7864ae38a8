import shutil
import zipfile

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

from mmagri.core.errors import ConfigError, DataError
from mmagri.field.geometry.polygon_files import read_boundary, read_plots

PLOTS = shapely.box([15, 15.002], 52, [15.001, 15.003], 52.001)
KML = """<?xml version="1.0"?><kml xmlns="http://www.opengis.net/kml/2.2"><Document>
<Placemark><name>gate</name><Point><coordinates>15,52,0</coordinates></Point></Placemark>{}</Document></kml>"""


def write_plots(path, crs='EPSG:32633', layer=None):
    transformer = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    polygons = shapely.to_wkb(shapely.transform(PLOTS, transformer.transform, interleaved=False))
    columns = [np.array(['A', 'A'], object), np.array([101.0, 102.0])]
    pyogrio.raw.write(path, polygons, columns, ['name', 'Plot_ID'], crs=crs, geometry_type='Polygon', layer=layer)
    return path


@pytest.mark.parametrize(
    ('name', 'crs'),
    [
        ('plots.shp', 'EPSG:32633'),
        ('plots.shp', '+proj=tmerc +lon_0=15 +lat_0=52 +datum=WGS84 +units=us-ft'),
        ('plots.gpkg', 'EPSG:4326'),
        ('plots.gpkg', 'EPSG:3857'),
        ('plots.geojson', 'EPSG:32633'),
    ],
)
def test_formats_and_coordinate_systems_give_the_same_plots(tmp_path, name, crs):
    plots = read_plots(write_plots(tmp_path / name, crs))
    assert plots.names == ['101', '102'] and plots.datum_error_m == 0
    np.testing.assert_allclose(shapely.bounds(plots.polygons), shapely.bounds(PLOTS), rtol=0, atol=1e-8)


def test_kml_folders_are_read_together_also_from_kmz(tmp_path):
    rings = [' '.join(f'{x},{y},0' for x, y in plot.exterior.coords) for plot in PLOTS]
    folders = ''.join(
        f'<Folder><name>block {name}</name><Placemark><name>{name}</name><Polygon><outerBoundaryIs><LinearRing>'
        f'<coordinates>{ring}</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark></Folder>'
        for name, ring in zip('äb', rings, strict=True)
    )
    (tmp_path / 'plots.kml').write_text(KML.format(folders), 'utf-8-sig')
    with zipfile.ZipFile(tmp_path / 'plots.kmz', 'w') as archive:
        archive.write(tmp_path / 'plots.kml', 'doc.kml')
    for name in 'plots.kml', 'plots.kmz':
        plots = read_plots(tmp_path / name)
        assert plots.names == ['ä', 'b'] and shapely.equals(plots.polygons, PLOTS).all()


def test_zipped_shapefile_is_read_and_needs_its_crs(tmp_path):
    (tmp_path / 'field').mkdir()
    path = write_plots(tmp_path / 'field' / 'plots.shp')
    shutil.make_archive(tmp_path / 'field', 'zip', tmp_path, 'field')
    assert read_boundary(tmp_path / 'field.zip')[0].area == pytest.approx(2e-6)
    path.with_suffix('.prj').unlink()
    with pytest.raises(DataError, match=r'no CRS.*\.prj'):
        read_boundary(path)


def test_geopackage_with_two_layers_needs_a_choice(tmp_path):
    for layer in 'field', 'plots':
        path = write_plots(tmp_path / 'trial.gpkg', layer=layer)
    with pytest.raises(DataError, match=r'trial\.gpkg:field'):
        read_plots(path)
    assert len(read_plots(tmp_path / 'trial.gpkg:plots').names) == 2


def test_unusable_plot_id_is_rejected(tmp_path):
    path = write_plots(tmp_path / 'plots.gpkg')
    with pytest.raises(DataError, match="'A' is empty or repeated"):
        read_plots(path, 'NAME')
    with pytest.raises(ConfigError, match="did you mean 'Plot_ID'"):
        read_plots(path, 'plot_ids')


@pytest.mark.parametrize('name', ['field.shp', 'field.gpkg', 'field.kml', 'field.zip'])
@pytest.mark.parametrize('content', [b'', b'{"type": "Point"}', b"\0\0'\n", b'SQLite format 3\0', b'<kml><Doc'])
def test_corrupt_file_gives_a_data_error(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=name):
        read_boundary(tmp_path / name)
