"""Results of ``count``, ``map`` and ``generate``."""

from mmagri.structures.results import Result


class RowStatistics(Result):
    """Statistics of the crop rows. Lengths are in the unit of the count.

    Attributes:
        rows: Number of rows.
        plants_in_rows: Number of plants that belong to a row.
        spacing: Median distance between neighbors in a row.
        spacing_sd: Standard deviation of that distance, gaps excluded.
        gaps: Number of distances above 1.5 times ``spacing``.
        missing_plants: Number of plants that would fill the gaps.
    """

    rows: int
    plants_in_rows: int
    spacing: float
    spacing_sd: float
    gaps: int
    missing_plants: int


class FlightSummary(Result):
    """The alignment of a directory of geotagged images. Errors are 95% bounds.

    Attributes:
        images: Number of images that were used.
        skipped_images: Number of images that are corrupt, have no position, or match none of their neighbors.
        ground_sample_distance_m: Median size of a pixel on the ground.
        alignment_error_m: Distance between the positions of one feature in two images.
        position_error_m: Distance between a plant's reported and true position, which a map's buffer must cover.
    """

    images: int
    skipped_images: int
    ground_sample_distance_m: float
    alignment_error_m: float
    position_error_m: float


class PlotCount(Result):
    """The plants whose center is in one plot.

    Attributes:
        plot: Its name.
        count: Number of plants.
        per_class: Number of plants by class name.
        area_m2: Area of the plot.
        imaged_fraction: Fraction of it that is imaged and within the boundary.
        plants_per_m2: Density on that part; None if there is none.
    """

    plot: str
    count: int
    per_class: dict[str, int]
    area_m2: float
    imaged_fraction: float
    plants_per_m2: float | None


class CountResult(Result):
    """A stand count.

    Attributes:
        count: Number of plants.
        per_class: Number of plants by class name.
        unit: Unit of all lengths: ``m`` or ``px``.
        rows: Statistics of the crop rows, or None if no row was detected.
        area_m2: Orthomosaic or flight only: area of the imaged ground within the boundary.
        plots: The count of each plot, if plots were given.
        images: Flight only, as are the next four; see :class:`FlightSummary`.
        skipped_images: Number of unusable images.
        ground_sample_distance_m: Median size of a pixel.
        alignment_error_m: Error between images.
        position_error_m: Error against the true position.
        beside: Video only: number of uncounted plants that were always truncated by the frame's border.
        frames: Video only: number of frames.
        lost_frames: Video only: number of frames that were skipped because they match no neighboring frame.
        distance: Video only: displacement of the camera.
        tile_size: Edge length of a tile in pixels; absent for whole images.
        score: The requested score threshold, or the model's overall one.
        class_thresholds: The threshold of each class, if any differs from ``score``.
        out: The output directory, or None.
    """

    count: int
    per_class: dict[str, int]
    unit: str
    rows: RowStatistics | None
    area_m2: float | None = None
    plots: list[PlotCount] | None = None
    images: int | None = None
    skipped_images: int | None = None
    ground_sample_distance_m: float | None = None
    alignment_error_m: float | None = None
    position_error_m: float | None = None
    beside: int | None = None
    frames: int | None = None
    lost_frames: int | None = None
    distance: float | None = None
    tile_size: int | None = None
    score: float
    class_thresholds: dict[str, float] | None = None
    out: str | None


class ApplicationTotals(Result):
    """What one prescription file applies.

    Attributes:
        sprayed_m2: Sprayed area.
        area_sprayed: Sprayed fraction of the field.
        litres: Volume of spray liquid.
    """

    sprayed_m2: float
    area_sprayed: float
    litres: float


class ShapefileTotals(ApplicationTotals):
    """Totals of the shapefile.

    Attributes:
        polygons: Number of polygons, those with a zero rate included.
    """

    polygons: int


class IsoxmlTotals(ApplicationTotals):
    """Totals of the ISOXML grid.

    Attributes:
        rows: Number of cells from south to north.
        columns: Number of cells from west to east.
        cell_m: Edge length of a cell.
    """

    rows: int
    columns: int
    cell_m: float


class MachineFit(Result):
    """The effect of fitting a map to a machine.

    Attributes:
        heading_deg: Direction of the lanes, clockwise from north; None without sections.
        added_m2: Area that is sprayed only because of the fitting.
        unfitted_m2: Sprayed area that keeps its outline, because a whole section would spray excluded ground.
    """

    heading_deg: float | None
    added_m2: float
    unfitted_m2: float


class MapResult(Result):
    """Totals of a prescription map.

    Attributes:
        targets: Number of target plants in the field.
        protected: Number of protected plants.
        targets_near_protected: Number of targets that intersect the buffer of a protected plant.
        rate_l_ha: Application rate on the sprayed area.
        field_m2: Area of the imaged ground within the boundary.
        shapefile: Totals of the shapefile.
        isoxml: Totals of the ISOXML grid.
        buffer_m: Buffer around a target.
        protect_buffer_m: Buffer around a protected plant.
        machine: Present if the map was fitted to a machine.
        tile_size: Edge length of a tile in pixels; absent for whole images and for plants from a file.
        images: Flight only, as are the next four; see :class:`FlightSummary`.
        skipped_images: Number of unusable images.
        ground_sample_distance_m: Median size of a pixel.
        alignment_error_m: Error between images.
        position_error_m: Error against the true position.
        out: The output directory.
    """

    targets: int
    protected: int
    targets_near_protected: int
    rate_l_ha: float
    field_m2: float
    shapefile: ShapefileTotals
    isoxml: IsoxmlTotals
    buffer_m: float
    protect_buffer_m: float
    machine: MachineFit | None = None
    tile_size: int | None = None
    images: int | None = None
    skipped_images: int | None = None
    ground_sample_distance_m: float | None = None
    alignment_error_m: float | None = None
    position_error_m: float | None = None
    out: str


class GenerateResult(Result):
    """Ground truth of the generated samples.

    Attributes:
        out: The output directory.
        drive: Number of plants in the video by class name (``crop``, ``weed``). Absent if no video was rendered.
        mosaic: The same for the orthomosaic.
        flight: The same for the drone images.
    """

    out: str
    drive: dict[str, int] | None = None
    mosaic: dict[str, int] | None = None
    flight: dict[str, int] | None = None


def format_flight_summary(result: CountResult | MapResult) -> str:
    """Format the fields of :class:`FlightSummary` in ``result`` for the console."""
    return (
        f'{result.images} images of {100 * result["ground_sample_distance_m"]:.2g} cm per pixel agree to '
        f'{result.alignment_error_m:g} m. Positions are accurate to {result.position_error_m:.2f} m, which the '
        'buffer of a map must cover.'
    )
