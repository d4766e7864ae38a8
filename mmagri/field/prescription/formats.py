"""Write a prescription in the formats that sprayer terminals read."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyproj
import shapefile
import shapely

from mmagri.field.prescription.zones import Grid, Prescription
from mmagri.version import __version__

_VOLUME_PER_AREA_DDI = '0001'  # the setpoint in units of 0.01 mm³/m²
_VOLUME_DDI = '0048'  # the actual volume content in mL, in which a liquid product is measured
_UNITS_PER_L_HA = 10_000
_MAX_NAME_LENGTH = 32


def write_shapefile(stem: Path, polygons: Sequence[tuple[shapely.Polygon, float]]) -> None:
    """Write a shapefile of simple WGS84 polygons.

    Args:
        stem: The path of the files, without a suffix.
        polygons: Polygons without holes, each with the rate in L/ha for the column ``RATE``.
    """
    stem.parent.mkdir(parents=True, exist_ok=True)
    with shapefile.Writer(str(stem), shapefile.POLYGON) as writer:
        writer.field('RATE', 'N', size=12, decimal=4)
        for polygon, rate_l_ha in polygons:
            writer.poly([list(shapely.orient_polygons(polygon, exterior_cw=True).exterior.coords)])
            writer.record(rate_l_ha)
    stem.with_suffix('.prj').write_text(pyproj.CRS.from_epsg(4326).to_wkt('WKT1_ESRI'), encoding='ascii')


def write_isoxml(directory: Path, prescription: Prescription, grid: Grid, name: str, area_m2: float) -> None:
    """Write one planned task with a type 2 grid, in version 3 of ISO 11783-10.

    The default, out-of-field and position-lost rates are zero.

    Args:
        directory: The ``TASKDATA`` directory to create.
        prescription: Gives the boundary and the rate.
        grid: The cells that receive the rate.
        name: The name of the field and of the task.
        area_m2: The area of the field.
    """
    name = ''.join(filter(str.isprintable, name))[:_MAX_NAME_LENGTH] or 'field'
    root = ElementTree.Element(
        'ISO11783_TaskData',
        VersionMajor='3',
        VersionMinor='3',
        ManagementSoftwareManufacturer='mmagri',
        ManagementSoftwareVersion=__version__,
        DataTransferOrigin='1',
    )
    _add_element(root, 'CTR', A='CTR1', B='mmagri')
    _add_element(root, 'FRM', A='FRM1', B='mmagri', I='CTR1')
    # Importers take the unit of a rate from its product.
    _add_element(root, 'PDT', A='PDT1', B='Spray liquid', D='VPN2', E=_VOLUME_DDI)
    field = _add_element(root, 'PFD', A='PFD1', C=name, D=round(area_m2), E='CTR1', F='FRM1')
    for polygon in shapely.get_parts(prescription.boundary):
        boundary = _add_element(field, 'PLN', A=1)
        for ring_index, ring in enumerate(shapely.get_rings(polygon)):
            line_string = _add_element(boundary, 'LSG', A=2 if ring_index else 1)
            for longitude, latitude in ring.coords:
                _add_element(line_string, 'PNT', A=2, C=f'{latitude:.9f}', D=f'{longitude:.9f}')
    task = _add_element(root, 'TSK', A='TSK1', B=name, C='CTR1', D='FRM1', E='PFD1', G=1, H=0, I=0, J=0)
    for zone_code, zone_name in enumerate(('No spray', 'Grid')):
        zone = _add_element(task, 'TZN', A=zone_code, B=zone_name)
        _add_element(zone, 'PDV', A=_VOLUME_PER_AREA_DDI, B=0, C='PDT1', E='VPN1')
    cells = grid.sprayed[::-1].astype('<i4', order='C')  # rows run from south to north
    cells *= round(prescription.rate_l_ha * _UNITS_PER_L_HA)
    width, height = map(np.format_float_positional, grid.cell_deg)
    origin, shape = {'A': f'{grid.south:.9f}', 'B': f'{grid.west:.9f}'}, {'E': cells.shape[1], 'F': cells.shape[0]}
    _add_element(task, 'GRD', **origin, C=height, D=width, **shape, G='GRD00001', H=cells.nbytes, I=2, J=1)
    _add_element(root, 'VPN', A='VPN1', B=0, C=f'{1 / _UNITS_PER_L_HA:.4f}', D=2, E='l/ha')
    _add_element(root, 'VPN', A='VPN2', B=0, C='0.001', D=1, E='l')
    ElementTree.indent(root)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / 'GRD00001.bin').write_bytes(cells.data)
    ElementTree.ElementTree(root).write(directory / 'TASKDATA.XML', 'UTF-8', xml_declaration=True)


def _add_element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
