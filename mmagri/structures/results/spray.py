"""Results of ``spray`` and ``spray_scores``."""

from mmagri.structures.results import Result


class CommandRecord(Result):
    """One valve command of a replay.

    Attributes:
        time_s: Seconds since the first frame.
        nozzle: Nozzle index, from 0 at the left when looking forward; None in a heartbeat record.
        action: ``open`` or ``close``; ``heartbeat`` only if the rig sets ``heartbeat_records``.
        reason: ``target``, or the cause of a safety stop.
    """

    time_s: float
    nozzle: int | None
    action: str
    reason: str


class CommandLateness(Result):
    """Milliseconds from the time at which a command of a live run was due until the output had accepted it.

    Attributes:
        p50: The median, rounded up to 0.05 ms.
        p99: The 99th percentile, likewise.
        max: The maximum.
    """

    p50: float
    p99: float
    max: float


class AppliedTotals(Result):
    """Totals of an as-applied record.

    Attributes:
        pulses: Number of pulses.
        pulses_without_position: How many of them have no geometry, because there was no fix.
        distance_m: Distance traveled forward.
        covered_m2: Ground under the boom. Ground that is passed twice counts twice.
        sprayed_m2: Ground on which the spray landed.
        chemical_saved: Saving compared with a broadcast application at the same rate; None without travel.
        litres: Volume applied, if the rig states ``record.rate_l_ha``.
        litres_saved: Volume saved, likewise.
    """

    pulses: int
    pulses_without_position: int
    distance_m: float
    covered_m2: float
    sprayed_m2: float
    chemical_saved: float | None
    litres: float | None = None
    litres_saved: float | None = None


class ValveTestResult(Result):
    """The outcome of a valve test.

    Attributes:
        pulses: Number of nozzles that were pulsed.
        commands: All commands in order. Absent if they were sent to a valve output.
    """

    pulses: int
    commands: list[CommandRecord] | None = None


class SprayResult(Result):
    """Totals of a spray run.

    Attributes:
        frames: Number of processed frames, of all cameras.
        frame_rates: Live run only: for each camera, the frames that were processed per second.
        model_ms: Mean time per frame in the model.
        control_ms: Mean time per frame for projection and valve scheduling.
        distance_m: Distance traveled forward.
        pulses: Number of times that a valve opened.
        late: Number of pulses whose target was first detected after the valve should have opened.
        safety_stops: Number of times that stale frames, an unknown or excessive speed, or ``max_open_s`` closed valves.
        repeated_frames: Number of frames that were ignored because they repeated an earlier one.
        saturated_frames: Number of frames in which the model reached a detection limit that cannot be lifted.
        area_sprayed: Fraction of the ground under the boom that was sprayed.
        highest_speed_m_s: Maximum speed at which the rig's timing holds.
        lateness_ms: Live run only: how punctually the commands left. Absent without a pulse.
        tile_size: The tile size in image pixels, or None if whole frames were resized.
        record: Path of the as-applied record, if one was written.
        applied: The totals of that record.
        overlay: Path of the overlay video, or None.
        commands: All commands in order. Absent if they were sent to a valve output.
    """

    frames: int
    frame_rates: list[float] | None = None
    model_ms: float
    control_ms: float
    distance_m: float
    pulses: int
    late: int
    safety_stops: int
    repeated_frames: int
    saturated_frames: int
    area_sprayed: float
    highest_speed_m_s: float
    lateness_ms: CommandLateness | None = None
    tile_size: int | None
    record: str | None = None
    applied: AppliedTotals | None = None
    overlay: str | None
    commands: list[CommandRecord] | None = None


class SprayScoreRecord(Result):
    """Spray scores for one nozzle count and one threshold, as fractions over all images.

    Attributes:
        nozzles: Number of nozzles across an image.
        score: Score threshold for targets.
        coverage: Targets whose whole box is sprayed; None if no target is labeled.
        area_sprayed: Sprayed ground.
        protected_hit: Protected plants whose box receives any spray; None if none is labeled.
        chemical_saved: Saving compared with a broadcast application at the same rate.
        reached: Whether the requested coverage is attainable. Present only in ``for_wanted_coverage``.
    """

    nozzles: int
    score: float
    coverage: float | None
    area_sprayed: float
    protected_hit: float | None
    chemical_saved: float
    reached: bool | None = None


class SprayScoresResult(Result):
    """Spray scores of a model on labeled images.

    Attributes:
        data: Source of the dataset.
        generated: Whether the images are synthetic.
        split: Name of the scored split.
        images: Number of images.
        leaked_images: How many of them trained the model, or have a near-duplicate in ``train``.
        target: Classes to spray.
        protect: Classes to protect.
        score: The requested score threshold, or the model's lowest for a target class.
        tile_size: The tile size in image pixels, or None if whole images were resized.
        margin: Padding of each detection, as a fraction of the image height.
        scores: One record per nozzle count and threshold.
        wanted_coverage: The requested coverage.
        for_wanted_coverage: Per nozzle count, the record at the highest threshold that attains ``wanted_coverage``,
            or else the maximum coverage.
    """

    data: str
    generated: bool
    split: str
    images: int
    leaked_images: int
    target: list[str]
    protect: list[str]
    score: float
    tile_size: int | None
    margin: float
    scores: list[SprayScoreRecord]
    wanted_coverage: float
    for_wanted_coverage: list[SprayScoreRecord]
